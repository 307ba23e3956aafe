//===- Integer.cpp - Integer and bit instructions -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PTX/Comparison.h"

using namespace raddle::sim;
using namespace raddle::sim::ptx;

using Wide = unsigned __int128;

static Type takeScalarType(Decoder &decoder) {
  Type type = decoder.takeType();
  if (type.count != 1 || type.format)
    Decoder::reject("it is simulated only for plain integers");
  return type;
}

/// `f` sees its operands extended to 64 bits, each half of a packed type alone.
template <typename Function>
static Action binary(Decoder &decoder, Type type, Function f) {
  auto apply = [=](uint64_t a, uint64_t b) -> uint64_t {
    uint64_t low = f(type.extend(a), type.extend(b));
    if (type.count == 1)
      return low;
    return (low & 0xFFFF) | f(type.extend(a >> 16), type.extend(b >> 16)) << 16;
  };
  return lanewise(decoder, apply, type, type);
}

template <typename Function>
static Action unary(Decoder &decoder, Type type, Function f) {
  return lanewise(
      decoder, [=](uint64_t a) -> uint64_t { return f(type.extend(a)); }, type);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

namespace {
struct Carry {
  bool reads, sets;
  bool isBorrow = false;
};
} // namespace

/// d = term(a, b) + c + carry, or minus both for a borrow.
template <typename Term>
static Action withCarry(Decoder &decoder, Type type, Carry use, bool hasFactor,
                        Term term) {
  Reg result = decoder.destination(), a = decoder.source(type);
  Reg b = hasFactor ? decoder.source(type) : a, c = decoder.source(type);
  Reg flag = decoder.carry(), in = use.reads ? flag : decoder.constant(0);
  return [=](Warp &warp) {
    const Register &x = warp.read(a), &y = warp.read(b), &z = warp.read(c),
                   &carry = warp.read(in);
    Lanes sums, carries;
    uint64_t mask = lowBits(type.bits);
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      Wide left = term(x.values[lane], y.values[lane]) & mask;
      Wide right = Wide(z.values[lane] & mask) + carry.values[lane];
      Wide sum = use.isBorrow ? left - right : left + right;
      sums[lane] = uint64_t(sum);
      carries[lane] = uint64_t(sum >> type.bits) & 1;
    }
    LaneMask undefined =
        x.undefined | y.undefined | z.undefined | carry.undefined;
    warp.write(result, sums, undefined);
    if (use.sets)
      warp.write(flag, carries, undefined);
  };
}

template <bool Subtracts, bool ReadsCarry>
static Action decodeAdd(Decoder &decoder) {
  Type type = decoder.takeType();
  if (bool setsCarry = decoder.take("cc"); ReadsCarry || setsCarry)
    return withCarry(decoder, type, {ReadsCarry, setsCarry, Subtracts},
                     /*hasFactor=*/false,
                     [](uint64_t a, uint64_t) { return a; });
  bool saturates = type.isSigned() && type.bits == 32 && decoder.take("sat");
  return binary(decoder, type, [=](uint64_t a, uint64_t b) -> uint64_t {
    auto sum = int64_t(Subtracts ? a - b : a + b);
    return saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
  });
}

/// The function of two operands that .lo, .hi or .wide selects.
static auto takeProduct(Decoder &decoder, Type type) {
  bool isHigh = decoder.expectAny({"hi", "lo", "wide"}) == 0;
  return [=](uint64_t a, uint64_t b) {
    a = type.extend(a);
    b = type.extend(b);
    if (!isHigh)
      return a * b;
    Wide product =
        type.isSigned() ? Wide(int64_t(a)) * Wide(int64_t(b)) : Wide(a) * b;
    return uint64_t(product >> type.bits);
  };
}

static Action decodeMul(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  return lanewise(decoder, takeProduct(decoder, type), type, type);
}

template <bool ReadsCarry>
static Action decodeMad(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  auto product = takeProduct(decoder, type);
  if (bool setsCarry = decoder.take("cc"); ReadsCarry || setsCarry)
    return withCarry(decoder, type, {.reads = ReadsCarry, .sets = setsCarry},
                     /*hasFactor=*/true, product);
  return lanewise(
      decoder,
      [=](uint64_t a, uint64_t b, uint64_t c) { return product(a, b) + c; },
      type, type, type);
}

template <bool IsRemainder>
static Action decodeDivision(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  return binary(decoder, type, [=](uint64_t a, uint64_t b) -> uint64_t {
    // PTX leaves this open, and it must not trap.
    if (b == 0)
      return ~uint64_t(0);
    if (!type.isSigned())
      return IsRemainder ? a % b : a / b;
    if (int64_t(b) == -1)
      return IsRemainder ? 0 : -a;
    return IsRemainder ? int64_t(a) % int64_t(b) : int64_t(a) / int64_t(b);
  });
}

template <bool IsMax>
static Action decodeExtremum(Decoder &decoder) {
  Type type = decoder.takeType();
  bool clampsAtZero = type.isSigned() && decoder.take("relu");
  return binary(decoder, type, [=](uint64_t a, uint64_t b) -> uint64_t {
    bool isLess = type.isSigned() ? int64_t(a) < int64_t(b) : a < b;
    uint64_t result = isLess == IsMax ? b : a;
    return clampsAtZero && int64_t(result) < 0 ? 0 : result;
  });
}

static Action decodeSetp(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  Comparison comparison(decoder);
  uint64_t bias = uint64_t(type.isSigned()) << 63;
  return decodeSetPredicate(decoder, type, [=](uint64_t a, uint64_t b) {
    return comparison.holds(type.extend(a) ^ bias, type.extend(b) ^ bias);
  });
}

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

/// An operand of all zeros (for `and`) or all ones (for `or`) hides whatever is
/// undefined in the other. Compilers rely on that for predicates.
template <bool IsOr>
static Action decodeAndOr(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  Reg result = decoder.destination();
  Reg a = decoder.source(type), b = decoder.source(type);
  return [=](Warp &warp) {
    const Register &x = warp.read(a), &y = warp.read(b);
    Lanes values;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      values[lane] = IsOr ? x.values[lane] | y.values[lane]
                          : x.values[lane] & y.values[lane];
    LaneMask undefined = x.undefined | y.undefined;
    forEachLane(x.undefined ^ y.undefined, [&](unsigned lane) {
      uint64_t defined = (x.undefined >> lane & 1 ? y : x).values[lane];
      if (type.extend(IsOr ? ~defined : defined) == 0)
        undefined &= ~(LaneMask(1) << lane);
    });
    warp.write(result, values, undefined);
  };
}

static Action decodeLop3(Decoder &decoder) {
  decoder.expectAny({"b32"});
  auto apply = [](uint64_t a, uint64_t b, uint64_t c, uint64_t table) {
    uint64_t result = 0;
    for (unsigned row = 0; row < 8; ++row)
      if (table >> row & 1)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  };
  return lanewise(decoder, apply, u32, u32, u32, u32);
}

template <bool IsLeft>
static Action decodeShift(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  auto apply = [=](uint64_t a, uint32_t count) -> uint64_t {
    if (!IsLeft && type.isSigned())
      return int64_t(type.extend(a)) >> std::min(count, 63U);
    if (count >= type.bits)
      return 0;
    return IsLeft ? a << count : type.extend(a) >> count;
  };
  return lanewise(decoder, apply, type, u32);
}

/// The function that .wrap or .clamp applies to a count of bits.
static auto takeCountRule(Decoder &decoder) {
  bool wraps = decoder.expectAny({"clamp", "wrap"});
  return
      [=](uint32_t count) { return wraps ? count % 32 : std::min(count, 32U); };
}

static Action decodeFunnelShift(Decoder &decoder) {
  decoder.expectAny({"b32"});
  bool isRight = decoder.expectAny({"l", "r"});
  auto limit = takeCountRule(decoder);
  auto apply = [=](uint32_t low, uint32_t high, uint32_t count) {
    uint64_t both = uint64_t(high) << 32 | low;
    return both >> (isRight ? limit(count) : 32 - limit(count));
  };
  return lanewise(decoder, apply, u32, u32, u32);
}

static Action decodeSzext(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  auto limit = takeCountRule(decoder);
  auto apply = [=](uint64_t a, uint32_t count) {
    return limit(count) ? Type{type.kind, limit(count)}.extend(a) : 0;
  };
  return lanewise(decoder, apply, type, u32);
}

static Action decodeBmsk(Decoder &decoder) {
  decoder.expectAny({"b32"});
  auto limit = takeCountRule(decoder);
  auto apply = [=](uint32_t start, uint32_t count) {
    return lowBits(limit(count)) << limit(start);
  };
  return lanewise(decoder, apply, u32, u32);
}

static Action decodeBfe(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  auto apply = [=](uint64_t a, uint8_t start, uint8_t count) -> uint64_t {
    if (count == 0)
      return 0;
    a = type.extend(a);
    if (type.isSigned())
      a = int64_t(a) >> std::min<unsigned>(start, 63);
    else
      a = start < 64 ? a >> start : 0;
    return Type{type.kind, std::min<unsigned>(count, 64)}.extend(a);
  };
  return lanewise(decoder, apply, type, u32, u32);
}

static Action decodeBfi(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  auto apply = [](uint64_t field, uint64_t base, uint8_t start, uint8_t count) {
    if (start >= 64)
      return base;
    uint64_t mask = lowBits(count) << start;
    return (base & ~mask) | (field << start & mask);
  };
  return lanewise(decoder, apply, type, type, u32, u32);
}

static Action decodeBfind(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  bool givesShift = decoder.take("shiftamt");
  return unary(decoder, type, [=](uint64_t a) {
    int width = std::bit_width(type.isSigned() && int64_t(a) < 0 ? ~a : a);
    return givesShift && width ? int(type.bits) - width : width - 1;
  });
}

static Action decodeBrev(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  return unary(decoder, type, [=](uint64_t a) {
    uint64_t reversed = 0;
    for (unsigned bit = 0; bit < type.bits; ++bit)
      reversed = reversed << 1 | (a >> bit & 1);
    return reversed;
  });
}

static Action decodeClz(Decoder &decoder) {
  Type type = takeScalarType(decoder);
  return unary(decoder, type,
               [=](uint64_t a) { return type.bits - std::bit_width(a); });
}

static Action decodePrmt(Decoder &decoder) {
  decoder.expectAny({"b32"});
  Reg result = decoder.destination();
  std::array sources{decoder.source(u32), decoder.source(u32)};
  Reg selector = decoder.source(u32);
  return [=](Warp &warp) {
    std::array words{&warp.read(sources[0]), &warp.read(sources[1])};
    const Register &selectors = warp.read(selector);
    Lanes values = {};
    LaneMask undefined = selectors.undefined;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      for (unsigned i = 0; i < 4; ++i) {
        uint64_t nibble = selectors.values[lane] >> 4 * i;
        const Register &word = *words[nibble >> 2 & 1];
        uint8_t byte = word.values[lane] >> 8 * (nibble & 3);
        if (nibble & 8)
          byte = byte & 0x80 ? 0xFF : 0;
        values[lane] |= uint64_t(byte) << 8 * i;
        undefined |= word.undefined & LaneMask(1) << lane;
      }
    warp.write(result, values, undefined);
  };
}

template <auto Function>
static Action decodeUnary(Decoder &decoder) {
  return unary(decoder, takeScalarType(decoder), Function);
}

void raddle::sim::ptx::addIntegerInstructions(InstructionTable &table) {
  table["add"] = decodeAdd</*Subtracts=*/false, /*ReadsCarry=*/false>;
  table["addc"] = decodeAdd<false, true>;
  table["sub"] = decodeAdd<true, false>;
  table["subc"] = decodeAdd<true, true>;
  table["mul"] = decodeMul;
  table["mad"] = decodeMad</*ReadsCarry=*/false>;
  table["madc"] = decodeMad<true>;
  table["div"] = decodeDivision</*IsRemainder=*/false>;
  table["rem"] = decodeDivision<true>;
  table["min"] = decodeExtremum</*IsMax=*/false>;
  table["max"] = decodeExtremum<true>;
  table["neg"] = decodeUnary<[](uint64_t a) { return -a; }>;
  table["abs"] = decodeUnary<[](uint64_t a) { return a >> 63 ? -a : a; }>;
  table["setp"] = decodeSetp;

  table["and"] = decodeAndOr</*IsOr=*/false>;
  table["or"] = decodeAndOr<true>;
  table["xor"] = [](Decoder &decoder) {
    return binary(decoder, takeScalarType(decoder), std::bit_xor<>());
  };
  table["not"] = decodeUnary<[](uint64_t a) { return ~a; }>;
  table["cnot"] = decodeUnary<[](uint64_t a) { return a == 0; }>;
  table["lop3"] = decodeLop3;
  table["shl"] = decodeShift</*IsLeft=*/true>;
  table["shr"] = decodeShift<false>;
  table["shf"] = decodeFunnelShift;
  table["szext"] = decodeSzext;
  table["bmsk"] = decodeBmsk;
  table["bfe"] = decodeBfe;
  table["bfi"] = decodeBfi;
  table["bfind"] = decodeBfind;
  table["brev"] = decodeBrev;
  table["clz"] = decodeClz;
  table["popc"] = decodeUnary<[](uint64_t a) { return std::popcount(a); }>;
  table["prmt"] = decodePrmt;
}
