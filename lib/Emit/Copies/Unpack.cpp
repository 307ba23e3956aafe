//===- Unpack.cpp - Decodes packed values two at a time -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The terms keep their order, so the other factor can come by TMA as it is. The
// four lanes that share a row then read the same words, and each picks its own
// bytes.
//
//===----------------------------------------------------------------------===//

#include "Unpack.h"

#include "Tile/Unpacking.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle::tile;
using llvm::formatv;

namespace raddle::emit {
namespace {

/// Both halves of a word.
constexpr int64_t twice = 0x10001;
constexpr int64_t lanesInRow = 4;

/// A thread's codes.
class Codes : Part<PtxThreads> {
public:
  Codes(PtxThreads &threads, PtxTiles &shared, UnpackOp op,
        const CodePlaces &places)
      : Part(threads), places(places) {
    SharedType type = op.getSource().getType();
    SharedLayout layout = type.getLayout();
    int64_t rowBits = 8 * layout.rowBytes, bits = 8 * type.getElementBytes();
    const RegisterLayout &held = getLayout(op.getType());
    Value own = b.i32(0);
    for (unsigned dim : {0, 1}) {
      Value position = threads.getThreadOffset(held, dim);
      for (auto [bit, step] :
           llvm::enumerate(dim == 0 ? op.getDown() : op.getAcross()))
        own = b.add(own, b.mul(b.both(b.div(position, 1 << bit), 1), step));
    }
    Value row = b.div(own, rowBits), column = b.rem(own, rowBits);
    ownByte = b.rem(b.div(column, 8), 4);
    ownShift = (places.threadBits & 4) != 0 ? b.both(column, 4) : b.i32(0);
    bool isByte = places.accessBytes == 1;
    for (int64_t first : places.accesses) {
      // Groups of 8 rows and whole slabs are left to the instruction's offset.
      int64_t top = first / rowBits, byte = first % rowBits / 8,
              within = byte % layout.swizzle;
      Value start = b.add(isByte ? column : b.both(column, -32), 8 * within);
      Value address = b.add(shared.getSwizzledAddress(getScalar(op.getSource()),
                                                      type, b.add(row, top % 8),
                                                      b.div(start, bits)),
                            b.rem(b.div(start, 8), bits / 8));
      size_t count = llvm::divideCeilSigned(places.accessBytes, 4);
      Values read = b.ptx(
          formatv("ld.shared{0} {1}, [${2}+{3}];",
                  isByte ? ".u8" : getWordSuffix(count), listWords(0, count),
                  count, layout.getLinearOffset(top - top % 8, byte - within)),
          address, SmallVector<Type>(count, b.getI32Type()));
      for (auto [number, word] : llvm::enumerate(read))
        words[first + 32 * static_cast<int64_t>(number)] = word;
    }
  }

  /// The byte that holds the code of `reg`, alone.
  Value getByte(int64_t reg) {
    if (places.accessBytes == 1)
      return getWord(reg);
    return b.permute(getWord(reg), b.i32(0), b.add(findByte(reg), 0x4440));
  }

  /// The bytes of two registers' codes: the first in byte 0, and the second in
  /// byte `place`. They are shifted down to where the first's code starts.
  Value gather(int64_t first, int64_t second, int64_t place) {
    Value selector = b.add(findByte(first), b.mul(b.add(findByte(second), 4),
                                                  int64_t{1} << 4 * place));
    return b.apply<arith::ShRUIOp>(
        b.permute(getWord(first), getWord(second), selector),
        b.add(ownShift, places.locateRegister(first) & 4));
  }

private:
  Value getWord(int64_t reg) {
    return words.at(places.locateRegister(reg) &
                    (places.accessBytes == 1 ? -8 : -32));
  }
  Value findByte(int64_t reg) {
    return places.accessBytes == 1
               ? b.i32(0)
               : b.add(ownByte, places.locateRegister(reg) / 8 % 4);
  }

  const CodePlaces &places;
  DenseMap<int64_t, Value> words;
  Value ownByte, ownShift;
};

class Unpacker : Part<PtxThreads> {
public:
  Unpacker(PtxThreads &threads, PtxTiles &shared, UnpackOp op)
      : Part(threads), op(op), element(op.getType().getElementType()),
        layout(getLayout(op.getType())), decoder(op.getDecoder()), places(op),
        codes(threads, shared, op, places),
        leavesNibble(decoder.leavesNibble(places)) {}

  Values run() { return op.getTable() ? takeFromLanes() : decode(); }

private:
  /// Fetches each level from the lane that holds it.
  Values takeFromLanes() {
    Values offsets = spread(op.getOffset()), scales = spread(op.getScale()),
           addends = spread(op.getAddend());
    Value table =
        b.bitcast(registers.at(op.getTable()).front(), b.getI32Type());
    Values pairs;
    for (int64_t reg = 0; reg < layout.getNumRegisters(); reg += 2) {
      bool isByte = places.pairsShareBytes();
      Value both = isByte ? codes.getByte(reg) : codes.gather(reg, reg + 1, 1);
      Values levels;
      // A shuffle looks at five bits only.
      for (Value code : {both, b.apply<arith::ShRUIOp>(both, isByte ? 4 : 8)})
        levels.push_back(
            b.bitcast(threads.readAnyLane(table, code), b.getF32Type()));
      if (places.swapsPairs)
        std::swap(levels[0], levels[1]);
      size_t number = pairs.size();
      pairs.push_back(finishInF32(levels, pick(offsets, number),
                                  pick(scales, number), pick(addends, number)));
    }
    return pairs;
  }

  static Value pick(ArrayRef<Value> all, size_t number) {
    return all.empty() ? Value() : all[number];
  }

  Values decode() {
    bool foldsOffset = op.getNarrow() && op.getOffset();
    Values offsets = spread(op.getOffset(), [&](Value offset) -> Value {
      return foldsOffset
                 ? arith::SubFOp::create(b, real(decoder.correction), offset)
                 : offset;
    });
    // The second of a pair then counts 16-fold, and so does its carrier less.
    constexpr float sixteenth = 1.0F / 16;
    Value weights = leavesNibble ? join(1, sixteenth) : nullptr;
    float shortfall = leavesNibble ? decoder.carrier * (1 - sixteenth) : 0;
    Value correction = join(decoder.correction, decoder.correction + shortfall);
    if (foldsOffset && leavesNibble)
      for (Value &offset : offsets)
        offset = multiplyAdd(offset, nullptr, join(0, shortfall));
    Values scales = spread(op.getScale()), addends = spread(op.getAddend());

    Values pairs;
    for (int64_t reg = 0; reg < layout.getNumRegisters(); reg += 4)
      pairs.append(decoder.float8 ? Values{convert(reg), convert(reg + 2)}
                   : decoder.table.empty() ? Values{carry(reg), carry(reg + 2)}
                                           : lookUp(reg));
    for (auto [number, pair] : llvm::enumerate(pairs)) {
      auto own = [&](ArrayRef<Value> all) { return pick(all, number); };
      if (foldsOffset || decoder.correction != 0)
        pair =
            multiplyAdd(pair, weights, foldsOffset ? own(offsets) : correction);
      if (places.swapsPairs)
        pair = b.permute(pair, pair, b.i32(0x1032));
      if (!op.getNarrow())
        pair = finishInF32(widen(pair, element), own(offsets), own(scales),
                           own(addends));
      else if (own(scales) || own(addends))
        pair = multiplyAdd(pair, own(scales), own(addends));
    }
    return pairs;
  }

  Value real(float x) {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(x));
  }

  /// A word with `number` in both halves.
  int64_t encode(float number) {
    APInt bits = b.getFloatAttr(element, number).getValue().bitcastToAPInt();
    return llvm::SignExtend64<32>(bits.getZExtValue() * twice);
  }

  Value join(float low, float high) {
    return b.i32((encode(low) & 0xffff) | (encode(high) & ~0xffff));
  }

  /// `(x & mask) ^ flip`. With two constants, ptxas would make it two.
  Value maskAndFlip(Value x, int64_t mask, int64_t flip) {
    return b.purePtx("lop3.b32 $0, $1, $2, $3, 0x6a;",
                     {x, b.i32(mask), b.i32(flip)}, b.getI32Type());
  }

  /// Of pairs, where a null operand changes nothing. Older chips have no other
  /// arithmetic on bf16.
  Value multiplyAdd(Value x, Value factor, Value term) {
    return b.purePtx(formatv("fma.rn.{0}x2 $0, $1, $2, $3;",
                             element.isBF16() ? "bf16" : "f16"),
                     {x, factor ? factor : b.i32(encode(1)),
                      term ? term : b.i32(encode(-0.0F))},
                     b.getI32Type());
  }

  /// The pair of fp8 from `reg` on. The chip converts them only to f16.
  Value convert(int64_t reg) {
    Value pair = threads.widenFloat8Pair(
        b.createOrFold<arith::TruncIOp>(b.getI16Type(),
                                        codes.gather(reg, reg + 1, 1)),
        decoder.float8);
    return element.isF16()
               ? pair
               : threads.narrowPair(widen(pair, b.getF16Type()), element);
  }

  /// The codes of the pair from `reg` on, each in its carrier.
  Value carry(int64_t reg) {
    if (leavesNibble) {
      auto place = [](int64_t nibble) { return nibble | nibble << 20; };
      return maskAndFlip(codes.gather(reg, reg + 1, 2), place(15),
                         place(decoder.flip) | encode(decoder.carrier));
    }
    // The copy that is 12 bits up has the high nibble at bit 16.
    Value both = places.pairsShareBytes() ? b.mul(codes.getByte(reg), 0x1001)
                                          : codes.gather(reg, reg + 1, 2);
    int64_t mask = ((int64_t{1} << decoder.width) - 1) * twice,
            flip = decoder.flip * twice;
    if (!decoder.splitsCode)
      return maskAndFlip(both, mask, flip | encode(decoder.carrier));
    // The top bit falls on the exponent's last, and doubles the carrier.
    constexpr int64_t top = 0x80 * twice;
    return multiplyAdd(
        maskAndFlip(both, mask ^ top, encode(decoder.carrier)), nullptr,
        maskAndFlip(both, top, (flip ^ top) | encode(-decoder.carrier)));
  }

  /// The table's entries for four nibbles. `prmt` takes three bits of each for
  /// a position, and gives 0 where the fourth is set.
  Value findEntries(Value nibbles) {
    auto half = [&](size_t first, Value selector) {
      auto word = [&](size_t from) {
        return b.i32(llvm::support::endian::read32le(&decoder.table[from]));
      };
      return b.permute(word(first), word(first + 4), selector);
    };
    Value low = half(0, nibbles),
          high = half(8, b.apply<arith::XOrIOp>(nibbles, 0x8888));
    int64_t lowByte = encode(decoder.carrier) & 0xff;
    return b.add(b.add(low, high),
                 llvm::SignExtend64<32>(lowByte * 0x01010101));
  }

  /// The same as `carry`, through the table, for two pairs.
  Values lookUp(int64_t reg) {
    Value carrier = b.i32(encode(decoder.carrier));
    auto take = [&](Value entries, int64_t selector) {
      return b.permute(entries, carrier, b.i32(selector));
    };
    if (!places.pairsShareBytes()) {
      Value first = take(findEntries(codes.gather(reg, reg + 1, 1)), 0x5250);
      return {first,
              take(findEntries(codes.gather(reg + 2, reg + 3, 1)), 0x5250)};
    }
    Value entries = findEntries(codes.gather(reg, reg + 2, 1));
    return {take(entries, 0x5150), take(entries, 0x5352)};
  }

  Values widen(Value pair, Type half) {
    return llvm::map_to_vector(b.fromWords(pair, half), [&](Value x) -> Value {
      return arith::ExtFOp::create(b, b.getF32Type(), x);
    });
  }

  Value finishInF32(Values halves, Value offset, Value scale, Value addend) {
    for (Value &x : halves) {
      x = offset ? arith::SubFOp::create(b, x, offset) : x;
      x = scale ? arith::MulFOp::create(b, x, scale) : x;
      x = addend ? arith::AddFOp::create(b, x, addend) : x;
    }
    return threads.narrowPair(halves, element);
  }

  /// For each pair, the value of its run, from the lane that has computed it.
  /// Narrow ones travel two rows to a word.
  Values spread(Value runs, function_ref<Value(Value)> change = nullptr) {
    if (!runs)
      return {};
    const RegisterLayout &held = getLayout(runs.getType());
    Values values = registers.getElements(runs);
    if (change)
      llvm::transform(values, values.begin(), change);
    std::map<Point, int64_t> numbers;
    for (int64_t reg : llvm::seq(held.getNumRegisters()))
      numbers[locate(held.registers, reg)] = reg;
    int64_t length = layout.getShape()[1] / held.getShape()[1];
    std::map<Point, Value> known;
    Values all;
    for (int64_t reg = 0; reg < layout.getNumRegisters(); reg += 2) {
      auto [row, column] = locate(layout.registers, reg);
      int64_t run = column / length, holder = run % lanesInRow,
              number = numbers.at({row, run - holder});
      Value &word = known[{op.getNarrow() ? number / 2 : number, holder}];
      if (!word)
        word = threads.readAnyLane(
            op.getNarrow()
                ? threads.narrowPair(ArrayRef(values).slice(number & ~1, 2),
                                     element)
                : b.bitcast(values[number], b.getI32Type()),
            b.add(b.both(lane, -lanesInRow), holder));
      if (op.getNarrow()) {
        Value half = b.fromWords(word, element)[number % 2];
        all.push_back(b.toWords({half, half}).front());
      } else {
        all.push_back(b.bitcast(word, b.getF32Type()));
      }
    }
    return all;
  }

  UnpackOp op;
  Type element;
  const RegisterLayout &layout;
  Decoder decoder;
  CodePlaces places;
  Codes codes;
  bool leavesNibble;
};

} // namespace

bool Unpack::select(Operation *op) {
  auto own = dyn_cast<UnpackOp>(op);
  if (!own)
    return false;
  Values pairs = Unpacker(threads, shared, own).run();
  registers[own] = pairs;
  return true;
}

} // namespace raddle::emit
