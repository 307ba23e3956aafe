//===- SumOfProducts.cpp - A sum's term, as factors -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SumOfProducts.h"

#include "ByteProduct.h"
#include "Precision.h"
#include "raddle/Target/Types.h"
#include <numeric>

#include "llvm/ADT/SetOperations.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// Repeated squaring doubles the factors at each level, so stop somewhere.
static constexpr unsigned kDeepestFactor = 10;

static bool is16Bit(Type type) { return type.isF16() || type.isBF16(); }

bool fuse::isFloat8(Type type) {
  return isa_and_present<FloatType>(type) && type.getIntOrFloatBitWidth() == 8;
}

bool fuse::isShort(Value index) {
  auto fixed = dyn_cast<IntegerAttr>(getSizeExpr(index));
  return fixed && fixed.getInt() < kShortestProduct;
}

bool fuse::hasShortRange(Type operandType) {
  return isFloat8(operandType) || isa_and_present<Float16Type>(operandType);
}

int fuse::getHeadroom(Type operandType) {
  // The largest number of e4m3fnuz is 240.
  return isa<Float16Type, Float8E4M3FNUZType>(operandType) ? 7 : 8;
}

/// The narrow value of which `value` is the widening, or null.
static Value getNarrow(Value value) {
  auto widen = value.getDefiningOp<arith::ExtFOp>();
  return widen ? widen.getIn() : Value();
}

static bool addsProducts(Value value) {
  Operation *op = value.getDefiningOp();
  return isa<arith::AddFOp, arith::SubFOp>(op) &&
         llvm::all_of(op->getOperands(), [](Value term) {
           return term.getDefiningOp<arith::MulFOp>();
         });
}

static bool isOnlyAFactor(Value value, bool multiplied, unsigned depth = 0) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    if (auto reduce = dyn_cast<alg::ReduceOp>(user))
      return multiplied && reduce.getKind() == alg::ReduceKind::Sum;
    bool multiplies = isa<arith::MulFOp>(user);
    bool scales = isa<arith::NegFOp>(user) ||
                  (isa<arith::DivFOp>(user) && user->getOperand(1) != value);
    return (multiplies || scales) && depth < kDeepestFactor &&
           isOnlyAFactor(user->getResult(0), multiplied || multiplies,
                         depth + 1);
  });
}

/// Whether `narrow` is a cast that stands for an `operands` type.
static bool isCrossable(Value narrow) {
  auto cast = narrow.getDefiningOp<arith::TruncFOp>();
  return cast && is16Bit(narrow.getType()) &&
         !cast->hasAttr(alg::kKeptCastAttr) && narrow.hasOneUse() &&
         isa<arith::ExtFOp>(*narrow.user_begin()) &&
         isOnlyAFactor(narrow.user_begin()->getResult(0), /*multiplied=*/false);
}

void fuse::keepSharedCasts(func::FuncOp func) {
  for (auto widen : func.getOps<arith::ExtFOp>())
    if (auto cast = widen.getIn().getDefiningOp<arith::TruncFOp>();
        cast && !isCrossable(cast))
      cast->setAttr(alg::kKeptCastAttr, UnitAttr::get(func.getContext()));
}

/// Null unless `value` is a read of what the program has computed.
static ArrayAttr getStoredSources(Value value) {
  auto read = value.getDefiningOp<alg::ReadOp>();
  if (!read)
    return {};
  Operation *tensor = read.getTensor().getDefiningOp();
  auto func = read->getParentOfType<func::FuncOp>();
  if (!tensor)
    return func.getArgAttrOfType<ArrayAttr>(
        cast<BlockArgument>(read.getTensor()).getArgNumber(),
        alg::kSourcesAttr);
  // Beside a scan, no plain program has noted them yet.
  if (callsSteps(tensor) || !func.getOps<alg::ScanOp>().empty())
    return findStoredSources(read.getTensor());
  return tensor->getAttrOfType<ArrayAttr>(alg::kSourcesAttr);
}

ArrayAttr fuse::findStoredSources(Value tensor) {
  if (auto call = tensor.getDefiningOp<func::CallOp>())
    return cast<DictionaryAttr>(
               call.getResAttrsAttr()[cast<OpResult>(tensor).getResultNumber()])
        .getAs<ArrayAttr>(alg::kSourcesAttr);
  auto own = tensor.getDefiningOp<alg::TensorOp>();
  if (!own || !own.getValue().getType().isF32())
    return {};
  auto types = findSourceTypes(own.getValue());
  return types.empty() ? ArrayAttr()
                       : Builder(own).getTypeArrayAttr(types.getArrayRef());
}

llvm::SmallSetVector<Type, 2> fuse::findSourceTypes(Value value) {
  llvm::SmallSetVector<Type, 2> types;
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    Value source = reached[next];
    Operation *op = source.getDefiningOp();
    if (!op || !isa<FloatType>(source.getType()))
      continue;
    if (is16Bit(source.getType()))
      types.insert(source.getType());
    else if (ArrayAttr stored = getStoredSources(source))
      types.insert_range(stored.getAsValueRange<TypeAttr>());
    else
      reached.insert_range(op->getOperands());
  }
  return types;
}

SumOfProducts::SumOfProducts(alg::ReduceOp sum, alg::FreeIndices &free)
    : sum(sum), free(&free) {
  takeApart(/*crossCasts=*/true);
  if (formMatrixProduct())
    return;
  // Off the tensor cores, a cast is kept.
  takeApart(/*crossCasts=*/false);
  if (formMatrixProduct())
    return;
  takeApart(/*crossCasts=*/false);
  if (formExactProduct())
    return;
  takeApart(/*crossCasts=*/false);
  masks[Left].add(sum.getMask());
}

void SumOfProducts::takeApart(bool crossCasts) {
  factors.clear();
  steps.clear();
  castTypes.clear();
  masks = {};
  operandType = {};
  grain = 0;
  isVector = false;
  isRoundedAsAsked = {};
  visit({sum.getValue()}, 0, crossCasts);
}

void SumOfProducts::visit(Factor factor, unsigned depth, bool crossCasts) {
  auto descend = [&](Value operand, bool inverts = false) {
    Factor inner = factor;
    inner.value = operand;
    inner.divides ^= inverts;
    visit(inner, depth + 1, crossCasts);
  };

  factor.varies = llvm::any_of(sum.getIndices(), [&](Value index) {
    return free->dependsOn(factor.value, index);
  });
  Operation *op = factor.value.getDefiningOp();
  if (factor.varies && depth < kDeepestFactor) {
    if (isa<arith::MulFOp, arith::DivFOp, arith::NegFOp>(op)) {
      bool divides = isa<arith::DivFOp>(op);
      descend(op->getOperand(0));
      descend(isa<arith::NegFOp>(op) ? ScalarBuilder(sum).real(-1)
                                     : op->getOperand(1),
              divides);
      steps.push_back(divides ? Step::Divide : Step::Multiply);
      return;
    }
    Value narrow = getNarrow(factor.value);
    if (crossCasts && !factor.divides && narrow && isCrossable(narrow)) {
      castTypes.insert(narrow.getType());
      factor.underCast = true;
      return descend(narrow.getDefiningOp()->getOperand(0));
    }
  }
  factors.push_back(factor);
  steps.push_back(Step::Push);
}

Value SumOfProducts::multiply(
    ScalarBuilder &b, function_ref<Value(const Factor &)> replace) const {
  SmallVector<Value> stack;
  const Factor *next = factors.begin();
  for (Step step : steps) {
    if (step == Step::Push) {
      stack.push_back(replace(*next++));
      continue;
    }
    Value right = stack.pop_back_val();
    stack.back() = step == Step::Multiply ? b.mul(stack.back(), right)
                                          : b.div(stack.back(), right);
  }
  return stack.back();
}

Value SumOfProducts::multiply(ScalarBuilder &b, Place place) const {
  return multiply(b, [&](const Factor &factor) {
    return factor.place == place ? factor.value : Value();
  });
}

alg::IndexSet SumOfProducts::getIndices(Place side) const {
  alg::IndexSet indices;
  for (const Factor &factor : factors)
    if (factor.varies && factor.place == side)
      indices.set_union(free->get(factor.value));
  return indices;
}

/// The one factor that varies on `side`, if it stands alone in the numerator.
static Value getLoneFactor(ArrayRef<Factor> factors, Place side) {
  auto own = llvm::filter_to_vector(factors, [&](const Factor &factor) {
    return factor.varies && factor.place == side;
  });
  return own.size() == 1 && !own.front().divides ? own.front().value : Value();
}

Value SumOfProducts::getExactOperand(Place side) const {
  Value lone = getLoneFactor(factors, side);
  if (lone && operandType && getBits(operandType) == 32)
    return lone.getDefiningOp<alg::ReadOp>() ? lone : Value();
  Value narrow = lone ? getNarrow(lone) : Value();
  return narrow && is16Bit(narrow.getType()) ? narrow : Value();
}

/// Whether `value` is a float of 8 bits, or an integer up to 256.
static bool isCode(Value value) {
  if (Value narrow = getNarrow(value))
    return !is16Bit(narrow.getType());
  auto convert = value.getDefiningOp<arith::SIToFPOp>();
  return convert && isByte(convert.getIn());
}

bool SumOfProducts::holdsByte(Place side) const {
  Value lone = getLoneFactor(factors, side);
  return lone && isCode(lone);
}

bool SumOfProducts::isHeldBy(Type type, Place side) const {
  Precision all;
  for (const Factor &factor : factors) {
    if (!factor.varies || factor.place != side)
      continue;
    if (factor.divides)
      return false;
    all = all * Precision::of(factor.value);
  }
  return all.fits(type);
}

bool SumOfProducts::isNarrowed(Place side) const {
  return hasShortRange(operandType) && !isHeldBy(operandType, side);
}

bool SumOfProducts::formMatrixProduct() {
  obstacle = {};
  llvm::SmallSetVector<Value, 2> varying;
  for (const Factor &factor : factors)
    if (factor.varies)
      varying.insert(factor.value);
  if (varying.size() < 2) {
    if (llvm::any_of(varying, addsProducts))
      obstacle = "its term adds products together; summed apart, each could be "
                 "a matrix product";
    return false;
  }
  if (!chooseSides(/*mayBeVector=*/true) || !chooseOperandType() ||
      !addConditions())
    return false;
  placeBlockScales();
  placeScales();
  return true;
}

/// A product of f32 that rounds nothing. The obstacle to the tensor cores
/// stays.
bool SumOfProducts::formExactProduct() {
  llvm::SaveAndRestore keep(obstacle);
  operandType = sum.getType();
  return !isShort(sum.getIndices().front()) &&
         chooseSides(/*mayBeVector=*/false) && addConditions();
}

bool SumOfProducts::addConditions() {
  if (llvm::all_of(Mask(sum.getMask()), [&](Value condition) {
        return succeeded(addCondition(condition));
      }))
    return true;
  obstacle = "its mask depends on a row, a column and the summed index";
  return false;
}

void SumOfProducts::assignSides(Value column) {
  for (Factor &factor : factors)
    factor.place = !factor.varies                          ? Outside
                   : free->dependsOn(factor.value, column) ? Right
                                                           : Left;
}

/// A vector is a matrix of one row. It is taken as one where that rounds only
/// what comes from another product or from quantised values, and where every
/// condition applies to both sides.
bool SumOfProducts::chooseVector() {
  Value index = sum.getIndices().front();
  auto isProduct = [&](Value value) {
    auto inner = value.getDefiningOp<alg::ReduceOp>();
    return free->dependsOn(value, index) &&
           (value.getDefiningOp<alg::ContractOp>() ||
            (inner && inner.getKind() == alg::ReduceKind::Sum &&
             inner.getValue().getDefiningOp<arith::MulFOp>()));
  };
  for (Value column : free->get(sum.getValue())) {
    assignSides(column);
    alg::IndexSet left = getIndices(Left);
    bool isQuantized =
        getExactOperand(Left) && llvm::any_of(factors, [&](const Factor &x) {
          return x.place == Right && isCode(x.value);
        });
    if (left.empty() || !(isExact(Right) || isQuantized) ||
        (sum.getMask() && !llvm::set_is_subset(free->get(sum.getMask()), left)))
      continue;
    isVector = isExact(Left) || sum.getOperandType() ||
               llvm::any_of(factors, [&](const Factor &factor) {
                 return factor.place == Left &&
                        llvm::any_of(findInputs(factor.value), isProduct);
               });
    if (isVector)
      return true;
  }
  return false;
}

/// A matrix product has a column index that only the right side depends on, and
/// a row index that only the left does. Of the ways to choose the column, takes
/// the one that leaves most sides as they are in memory.
bool SumOfProducts::chooseSides(bool mayBeVector) {
  Value best;
  int bestScore = -1;
  for (Value column : free->get(sum.getValue())) {
    assignSides(column);
    if (getIndices(Right).empty() ||
        llvm::set_is_subset(getIndices(Left), getIndices(Right)))
      continue;
    int score =
        (getExactOperand(Right) ? 2 : 0) + (getExactOperand(Left) ? 1 : 0);
    if (score >= bestScore)
      std::tie(best, bestScore) = std::pair(column, score);
  }
  if (!best && mayBeVector && chooseVector())
    return true;
  if (!best) {
    obstacle = "it is not a matrix product: each side needs an index that the "
               "other does not have";
    return false;
  }
  assignSides(best);
  return true;
}

bool SumOfProducts::chooseOperandType() {
  auto decline = [&](StringRef reason) {
    obstacle = reason;
    return false;
  };
  if (std::optional<Type> asked = sum.getOperandType()) {
    if (!is16Bit(*asked) && !isFloat8(*asked) && !asked->isTF32())
      return decline("its `operands` type is not tf32, f16, bf16 or fp8, so it "
                     "is computed in f32");
    operandType = *asked;
    return true;
  }

  llvm::SmallSetVector<Type, 2> types = castTypes;
  for (Place side : {Left, Right}) {
    if (Value exact = getExactOperand(side))
      types.insert(exact.getType());
    Value lone = getLoneFactor(factors, side);
    if (lone && lone.getDefiningOp<alg::ReadOp>() && !getStoredSources(lone) &&
        castTypes.empty())
      return decline("a factor is an f32 input, and no `operands` type allows "
                     "rounding it");
    if (lone && lone.getDefiningOp<arith::SIToFPOp>() && !holdsByte(side) &&
        castTypes.empty())
      return decline("a factor is a wide integer, and no `operands` type "
                     "allows rounding it");
  }
  if (types.empty() && holdsByte(Left) && holdsByte(Right)) {
    Value left = getNarrow(getLoneFactor(factors, Left));
    Value right = getNarrow(getLoneFactor(factors, Right));
    bool isShared = left && right && left.getType() == right.getType() &&
                    isFloat8(left.getType());
    types.insert(isShared ? left.getType()
                          : BFloat16Type::get(sum.getContext()));
  }
  if (types.empty()) {
    std::array<llvm::SmallSetVector<Type, 2>, 2> sources;
    for (const Factor &factor : factors)
      if (factor.varies)
        sources[factor.place].set_union(findSourceTypes(factor.value));
    Type bf16 = BFloat16Type::get(sum.getContext());
    for (Place side : {Left, Right})
      if (sources[side].empty() && !holdsByte(side) && !isHeldBy(bf16, side))
        return decline("its factors do not both come from 16-bit values");
    types = sources[Left];
    types.set_union(sources[Right]);
    if (types.empty())
      types.insert(bf16);
  }
  if (types.size() > 1)
    return decline("its factors have different 16-bit types");
  operandType = types.front();
  return true;
}

/// The factors of the largest written product that holds all that varies on
/// `side`, and nothing else that varies; if there is one.
std::optional<MutableArrayRef<Factor>> SumOfProducts::findWritten(Place side) {
  auto isOwn = [&](const Factor &x) { return x.varies && x.place == side; };
  auto isForeign = [&](const Factor &x) { return x.varies && x.place != side; };
  std::optional<MutableArrayRef<Factor>> largest;
  SmallVector<size_t> starts;
  size_t end = 0;
  for (Step step : steps) {
    if (step == Step::Push)
      starts.push_back(end++);
    else
      starts.pop_back();
    MutableArrayRef<Factor> part =
        MutableArrayRef(factors).take_front(end).drop_front(starts.back());
    if (llvm::count_if(part, isOwn) == llvm::count_if(factors, isOwn) &&
        llvm::none_of(part, isForeign))
      largest = part;
  }
  return largest;
}

/// Scales multiply the accumulator. But a factor that the user has rounded to a
/// type of little range keeps its own, which may be what holds it within that.
void SumOfProducts::placeScales() {
  bool isAsked = sum.getOperandType() && !sum.getInferred();
  for (Place side : {Left, Right}) {
    std::optional<MutableArrayRef<Factor>> written = findWritten(side);
    if (!written || grain > 0 || !isNarrowed(side))
      continue;
    alg::IndexSet indices = getIndices(side);
    auto isRounded = [&](const Factor &x) { return isAsked || x.underCast; };
    isRoundedAsAsked[side] = llvm::all_of(*written, [&](const Factor &x) {
      return isRounded(x) ? llvm::set_is_subset(free->get(x.value), indices)
                          : !x.varies;
    });
    for (Factor &factor : *written)
      if (isRoundedAsAsked[side] && isRounded(factor))
        factor.place = side;
  }
}

/// How many neighbouring positions of `index` share one `value`, if that is a
/// multiple of 16 and the index enters only through quotients. Otherwise 0.
static int64_t findGrain(Value value, Value index) {
  constexpr int64_t finest = 16;
  int64_t grain = int64_t{1} << 30;
  for (Value input : findInputs(value)) {
    Operation *op = input.getDefiningOp();
    if (isa_and_present<alg::ReduceOp, alg::ContractOp>(op))
      return 0;
    if (!op || !llvm::is_contained(op->getOperands(), index) ||
        isa<alg::TensorOp>(op))
      continue;
    APInt divisor;
    if (!isa<arith::FloorDivSIOp>(op) ||
        !matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) ||
        !divisor.isStrictlyPositive())
      return 0;
    grain = std::gcd(grain, divisor.getSExtValue());
  }
  return grain < finest ? 0 : grain;
}

/// fp8 could not hold a factor together with its scale, and f16 might not.
void SumOfProducts::placeBlockScales() {
  bool isAsked = sum.getOperandType() && !sum.getInferred();
  for (Place side : {Left, Right}) {
    if (isFloat8(operandType)) {
      placeBlockScales(side);
      continue;
    }
    if (isAsked || !isNarrowed(side) ||
        llvm::any_of(factors, [&](const Factor &x) {
          return x.underCast && x.place == side;
        }))
      continue;
    // It is worth that only if no other scale is then needed.
    SumOfProducts trial = *this;
    trial.placeBlockScales(side);
    if (!trial.isNarrowed(side))
      *this = trial;
  }
}

void SumOfProducts::placeBlockScales(Place side) {
  for (Factor &factor : factors) {
    auto isPartner = [&](const Factor &other) {
      return &other != &factor && other.varies && other.place == factor.place;
    };
    if (!factor.varies || factor.place != side ||
        llvm::none_of(factors, isPartner))
      continue;
    if (int64_t own = findGrain(factor.value, sum.getIndices().front())) {
      factor.place = PerBlock;
      grain = std::gcd(grain, own);
    }
  }
}

LogicalResult SumOfProducts::addCondition(Value condition) {
  if (!operandType) {
    masks[Left].insert(condition);
    return success();
  }
  alg::IndexSet left = getIndices(Left), right = getIndices(Right);
  bool onRows = false, onColumns = false;
  for (Value index : free->get(condition)) {
    onRows |= !right.contains(index);
    onColumns |= right.contains(index) && !left.contains(index);
  }
  if (onRows && onColumns) {
    masks[Outside].insert(condition);
    return failure(free->dependsOn(condition, sum.getIndices().front()));
  }
  if (!onColumns)
    masks[Left].insert(condition);
  if (!onRows)
    masks[Right].insert(condition);
  return success();
}

void SumOfProducts::reportObstacle() const {
  if (!obstacle.empty())
    report(sum, "off tensor cores", obstacle);
}

bool fuse::isMatrixProduct(alg::ReduceOp op, alg::FreeIndices &free) {
  return op.getKind() == alg::ReduceKind::Sum && op.getType().isF32() &&
         SumOfProducts(op, free).operandType;
}

bool fuse::hasRowsAndColumns(alg::ReduceOp op, alg::FreeIndices &free) {
  return ByteProduct::match(op, free) ||
         (isMatrixProduct(op, free) && !SumOfProducts(op, free).isVector);
}

unsigned fuse::countMatrixProducts(Value value, alg::FreeIndices &free) {
  return llvm::count_if(findInputs(value), [&](Value input) {
    auto op = input.getDefiningOp<alg::ReduceOp>();
    return op && hasRowsAndColumns(op, free);
  });
}

Value fuse::roundTo(ScalarBuilder &b, Value value, Type type) {
  Value narrow = type.isF32() ? value : getNarrow(value);
  if (narrow && narrow.getType() == type)
    return narrow;
  return b.make<arith::TruncFOp>(type, value);
}

Value fuse::guardScale(ScalarBuilder &b, Value scale,
                       function_ref<Value()> hasTerms) {
  if (!scale || std::isfinite(getReal(scale).value_or(kInfinity)))
    return scale;
  return b.select(hasTerms(), scale, b.real(0));
}
