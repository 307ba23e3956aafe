//===- Unpack.cpp - Four-bit types and e8m0, as bytes ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Turns each tensor of such a type into the bytes that hold it, and each read
// and cast into arithmetic on its code. Later passes then serve these types by
// the same rules as a format that a user has spelled out with shifts.
//
//===----------------------------------------------------------------------===//

#include "Formula/IntegerRange.h"
#include "Formula/Requirements.h"
#include "Formula/Stages.h"
#include "raddle/Normalize/Passes.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::fuse {
#define GEN_PASS_DEF_UNPACK
#include "raddle/Normalize/Passes.h.inc"

namespace {

constexpr int64_t kMantissaBits = 23, kNaNCode = 255;
/// The bits of 2^-127, which is subnormal in f32.
constexpr int64_t kLeastPower = int64_t{1} << (kMantissaBits - 1);

bool isCoded(Value value) {
  return alg::isHeldAsBytes(getElementTypeOrSelf(value));
}

bool isPacked(Value tensor) {
  return getElementTypeOrSelf(tensor).getIntOrFloatBitWidth() == 4;
}

/// Converts between numbers and their codes.
struct Coder : ScalarBuilder {
  using ScalarBuilder::ScalarBuilder;

  Value bitsOf(Value x, int64_t mask) {
    return make<arith::AndIOp>(x, integer(mask));
  }
  Value nibble(Value word, Value number) {
    return bitsOf(make<arith::ShRSIOp>(word, times(number, 4)), 15);
  }
  Value joinNibbles(Value low, Value high) {
    return plus(low, times(high, 16));
  }

  Value decodeE2M1(Value code) {
    // Twice each magnitude, as a nibble.
    constexpr int64_t halves = 0xc8643210;
    Value size = nibble(integer(halves), bitsOf(code, 7));
    return mul(make<arith::SIToFPOp>(getF32Type(), size),
               select(less(code, integer(8)), real(0.5), real(-0.5)));
  }

  /// The steps are 0.5 up to 2, 1 up to 4, and then 2. NaN gives 0.
  Value encodeE2M1(Value x) {
    Value size = atMost(abs(x), 6);
    auto count = [&](float step, float first) {
      return add(make<math::RoundEvenOp>(mul(size, real(1 / step))),
                 real(first));
    };
    Value code = select(less(size, real(2)), count(0.5, 0),
                        select(less(size, real(4)), count(1, 2), count(2, 4)));
    Value sign = select(less(getBits(x), integer(0)), real(8), real(0));
    return make<arith::FPToSIOp>(getI64Type(),
                                 select(isNaN(x), real(0), add(code, sign)));
  }

  /// No code stands for 0, which a read gives unless it `isInside`.
  Value decodeE8M0(Value code, Value isInside) {
    Value bits = make<arith::MaxSIOp>(
        times(code, int64_t{1} << kMantissaBits),
        times(make<arith::ExtUIOp>(getI64Type(), isInside), kLeastPower));
    Value power = make<arith::BitcastOp>(
        getF32Type(), make<arith::TruncIOp>(getI32Type(), bits));
    // The cast is exact, and shows what type a product can take it in.
    auto narrow = arith::TruncFOp::create(
        *this, getBF16Type(),
        select(equal(code, integer(kNaNCode)), real(NAN), power));
    narrow->setAttr(alg::kKeptCastAttr, getUnitAttr());
    return arith::ExtFOp::create(*this, getF32Type(), narrow.getOut());
  }

  /// The nearest power of two, and at a tie the greater.
  Value encodeE8M0(Value x) {
    Value bits = getBits(x);
    Value exponent = make<arith::MinSIOp>(
        make<arith::ShRSIOp>(plus(bits, integer(kLeastPower)),
                             integer(kMantissaBits)),
        integer(kNaNCode - 1));
    return bitsOf(select(isNaN(x), integer(kNaNCode),
                         select(less(bits, integer(kLeastPower * 3 / 2)),
                                integer(0), exponent)),
                  kNaNCode);
  }

private:
  Value isNaN(Value x) {
    return make<arith::CmpFOp>(arith::CmpFPredicate::UNO, x, x);
  }
  Value getBits(Value x) {
    return make<arith::ExtSIOp>(getI64Type(),
                                make<arith::BitcastOp>(getI32Type(), x));
  }
};

class Unpacker {
public:
  explicit Unpacker(func::FuncOp func) : func(func), b(&func.front().front()) {}

  LogicalResult run() {
    SmallVector<Operation *> ops(llvm::make_pointer_range(func.front()));
    SmallVector<BlockArgument> arguments(
        llvm::make_filter_range(func.getArguments(), isCoded));
    for (BlockArgument argument : arguments)
      if (failed(declare(argument)))
        return failure();
    llvm::erase_if(ops, [](Operation *op) {
      return llvm::none_of(op->getOperands(), isCoded) &&
             llvm::none_of(op->getResults(), isCoded);
    });
    for (Operation *op : ops) {
      b.setInsertionPoint(op);
      b.setLoc(op->getLoc());
      if (failed(rewrite(op)))
        return failure();
    }
    for (Operation *op : llvm::reverse(ops))
      if (!isa<func::ReturnOp>(op))
        op->erase();
    for (BlockArgument argument : arguments) {
      Value bytes = tensors.at(argument).bytes;
      argument.setType(bytes.getType());
      bytes.replaceAllUsesWith(argument);
      bytes.getDefiningOp()->erase();
    }
    func.setType(
        b.getFunctionType(func.front().getArgumentTypes(),
                          func.front().getTerminator()->getOperandTypes()));
    eraseDeadOps(func);
    return success();
  }

private:
  struct Tensor {
    ArrayAttr shape;
    /// As memory holds it.
    Value bytes;
    /// A computed one also has a code to each element, which its reads take.
    Value codes;
  };

  RankedTensorType getBytesType(ArrayRef<Attribute> shape) {
    return getTensorType(shape, b.getIntegerType(8, /*isSigned=*/false));
  }

  /// The shape of the bytes. A launch checks a length that is not known here.
  FailureOr<ArrayAttr> getBytesShape(Value tensor, ArrayAttr shape,
                                     const Twine &name) {
    if (!isPacked(tensor))
      return shape;
    SmallVector<Attribute> sizes(shape.getValue());
    std::string message = ("a byte holds two elements of " + name +
                           ", so its last axis must have an even length")
                              .str();
    auto fixed = sizes.empty() ? b.getI64IntegerAttr(1)
                               : dyn_cast<IntegerAttr>(sizes.back());
    if (fixed && fixed.getInt() % 2 != 0)
      return emitError(b.getLoc(), message);
    if (!fixed)
      addRequirement(func,
                     makeSize(Equal, makeSize(Remainder, sizes.back(), 2), 0),
                     message);
    sizes.back() = makeSize(FloorDiv, sizes.back(), 2);
    return b.getArrayAttr(sizes);
  }

  LogicalResult declare(BlockArgument argument) {
    unsigned number = argument.getArgNumber();
    b.setLoc(func.getLoc());
    if (!isa<TensorType>(argument.getType()))
      return emitError(func.getLoc())
             << "a scalar cannot have type " << argument.getType();
    auto name = func.getArgAttrOfType<StringAttr>(number, alg::kNameAttr);
    ArrayAttr shape = getShape(argument);
    FailureOr<ArrayAttr> held = getBytesShape(
        argument, shape,
        name ? "'" + name.str() + "'" : "argument " + std::to_string(number));
    if (failed(held))
      return failure();
    // It stands in while the argument still shows its own type.
    auto bytes = UnrealizedConversionCastOp::create(
        b, getBytesType(held->getValue()), ValueRange());
    tensors[argument] = {shape, bytes.getResult(0)};
    func.setArgAttr(number, alg::kShapeAttr, *held);
    func.setArgAttr(number, alg::kEncodingAttr,
                    TypeAttr::get(getElementTypeOrSelf(argument)));
    func.removeArgAttr(number, alg::kTypicalAttr);
    return success();
  }

  Value getCode(Value element) {
    return isCoded(element) ? codes.at(element) : b.bitsOf(element, 15);
  }

  Value read(Value bytes, ValueRange subscripts) {
    return b.make<alg::ReadOp>(b.getI64Type(), bytes, subscripts);
  }

  /// A new index over the pairs of `index`, and the byte that `code` gives.
  std::pair<Value, Value> pairUp(Value index, function_ref<Value(Value)> code) {
    Value pair = alg::IndexOp::create(
        b, getName(index), makeSize(FloorDiv, getSizeExpr(index), 2));
    Value even = b.times(pair, 2), low = code(even);
    return {pair, b.joinNibbles(low, code(b.plus(even, b.integer(1))))};
  }

  FailureOr<Value> getBytes(Value original) {
    Tensor &tensor = tensors.find(original)->second;
    if (tensor.bytes)
      return tensor.bytes;
    FailureOr<ArrayAttr> shape =
        getBytesShape(original, tensor.shape, "a result");
    if (failed(shape))
      return failure();
    SmallVector<Value> axes(
        tensor.codes.getDefiningOp<alg::TensorOp>().getAxes());
    auto [pair, byte] = pairUp(axes.back(), [&](Value position) {
      axes.back() = position;
      return read(tensor.codes, axes);
    });
    axes.back() = pair;
    return tensor.bytes = alg::TensorOp::create(
               b, getBytesType(shape->getValue()), byte, axes);
  }

  Value isInside(alg::ReadOp op) {
    Value inside = b.boolean(true);
    for (auto [subscript, size] : llvm::zip_equal(
             op.getSubscripts(), tensors.at(op.getTensor()).shape)) {
      if (subscript.getDefiningOp<alg::IndexOp>() &&
          getSizeExpr(subscript) == size)
        continue;
      inside = b.make<arith::AndIOp>(
          inside, b.less(subscript, b.make<alg::SizeOp>(size)));
      if (findRange(subscript).first < 0)
        inside =
            b.make<arith::AndIOp>(inside, b.less(b.integer(-1), subscript));
    }
    return inside;
  }

  void rewriteRead(alg::ReadOp op) {
    const Tensor &tensor = tensors.at(op.getTensor());
    SmallVector<Value> subscripts(op.getSubscripts());
    Value code;
    if (tensor.codes || !isPacked(op.getTensor())) {
      code = read(tensor.codes ? tensor.codes : tensor.bytes, subscripts);
      code = isPacked(op.getTensor()) ? b.bitsOf(code, 15) : code;
    } else {
      Value last = subscripts.back();
      subscripts.back() = b.quotient(last, 2);
      Value byte = read(tensor.bytes, subscripts);
      code = b.nibble(byte, b.bitsOf(last, 1));
    }
    if (isCoded(op))
      codes[op] = code;
    else if (getElementTypeOrSelf(op.getTensor()).isUnsignedInteger())
      op.replaceAllUsesWith(code);
    else
      op.replaceAllUsesWith(
          b.minus(b.make<arith::XOrIOp>(code, b.integer(8)), b.integer(8)));
  }

  /// Only whole bytes are written, so that no two threads share one.
  LogicalResult rewriteUpdate(alg::UpdateOp op) {
    if (op.getKind() != alg::UpdateKind::Set)
      return emitError(op.getLoc())
             << "elements of " << getElementTypeOrSelf(op.getType())
             << " can only be set; compute in f32, and then convert";
    ArrayAttr shape = tensors.at(op.getBase()).shape;
    FailureOr<Value> base = getBytes(op.getBase());
    if (failed(base))
      return failure();
    SmallVector<Value> subscripts(op.getSubscripts()), indices(op.getIndices());
    Value byte = getCode(op.getValue());
    if (isPacked(op)) {
      alg::FreeIndices free;
      Value last = subscripts.back();
      auto moves = [&](Value x) { return x && free.dependsOn(x, last); };
      if (!llvm::is_contained(indices, last) ||
          getSizeExpr(last) != shape.getValue().back() || moves(op.getMask()) ||
          llvm::any_of(ArrayRef(subscripts).drop_back(), moves))
        return emitError(op.getLoc(),
                         "a byte holds two of these elements, so an update "
                         "must set whole rows: make the last subscript an "
                         "index that nothing else but the value uses");
      Value code = byte;
      std::tie(subscripts.back(), byte) = pairUp(last, [&](Value position) {
        return substitute(b, free, code, {{last, position}});
      });
      *llvm::find(indices, last) = subscripts.back();
    }
    tensors[op] = {shape,
                   alg::UpdateOp::create(b, base->getType(), op.getKind(), byte,
                                         *base, subscripts, indices,
                                         op.getMask(), op.getUnique())};
    return success();
  }

  LogicalResult rewriteReturn(func::ReturnOp op) {
    for (OpOperand &use : op->getOpOperands()) {
      Value result = use.get();
      if (!isCoded(result))
        continue;
      b.setLoc(result.getLoc());
      FailureOr<Value> bytes = getBytes(result);
      if (failed(bytes))
        return failure();
      unsigned number = use.getOperandNumber();
      func.setResultAttr(
          number, alg::kShapeAttr,
          *getBytesShape(result, tensors.at(result).shape, "a result"));
      func.setResultAttr(number, alg::kEncodingAttr,
                         TypeAttr::get(getElementTypeOrSelf(result)));
      use.set(*bytes);
    }
    return success();
  }

  LogicalResult rewrite(Operation *op) {
    auto refuse = [&] {
      return emitError(op->getLoc(),
                       "4-bit types and e8m0 can only be read, stored, and "
                       "cast from or to f32; convert this to f32 first");
    };
    auto isPlain = [](Value x) {
      return x.getType().isF32() || (isa<FloatType>(x.getType()) && isCoded(x));
    };
    if (isa<arith::ArithDialect>(op->getDialect()) &&
        !(llvm::all_of(op->getOperands(), isPlain) &&
          llvm::all_of(op->getResults(), isPlain)))
      return refuse();
    LogicalResult outcome = success();
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](alg::ReadOp read) { rewriteRead(read); })
        .Case([&](alg::UpdateOp update) { outcome = rewriteUpdate(update); })
        .Case([&](func::ReturnOp end) { outcome = rewriteReturn(end); })
        .Case([&](arith::ConstantOp constant) {
          APFloat number = cast<FloatAttr>(constant.getValue()).getValue();
          codes[constant] = b.integer(
              static_cast<int64_t>(number.bitcastToAPInt().getZExtValue()));
        })
        .Case([&](arith::TruncFOp cast) {
          codes[cast] = isPacked(cast) ? b.encodeE2M1(cast.getIn())
                                       : b.encodeE8M0(cast.getIn());
        })
        .Case([&](arith::ExtFOp cast) {
          Value code = codes.at(cast.getIn());
          auto read = cast.getIn().getDefiningOp<alg::ReadOp>();
          cast.replaceAllUsesWith(
              isPacked(cast.getIn())
                  ? b.decodeE2M1(code)
                  : b.decodeE8M0(code,
                                 read ? isInside(read) : b.boolean(true)));
        })
        .Case([&](alg::TensorOp tensor) {
          ArrayAttr shape = getShape(tensor);
          Value own = alg::TensorOp::create(b, getBytesType(shape.getValue()),
                                            getCode(tensor.getValue()),
                                            tensor.getAxes());
          tensors[tensor] = {shape, isPacked(tensor) ? Value() : own, own};
        })
        .Default([&](Operation *) { outcome = refuse(); });
    return outcome;
  }

  func::FuncOp func;
  Coder b;
  DenseMap<Value, Tensor> tensors;
  /// For each float of such a type.
  DenseMap<Value, Value> codes;
};

struct Unpack : impl::UnpackBase<Unpack> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    auto makesCoded = [](Operation &op) {
      return llvm::any_of(op.getResults(), isCoded);
    };
    if (isAsWritten(func) &&
        (llvm::any_of(func.getArguments(), isCoded) ||
         llvm::any_of(func.front(), makesCoded)) &&
        failed(Unpacker(func).run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace raddle::fuse
