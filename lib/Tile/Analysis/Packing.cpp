//===- Packing.cpp - Factors that are made from packed codes --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Packing.h"

#include "Formula/Evaluate.h"
#include "Formula/Formula.h"
#include "Formula/Growth.h"
#include "Formula/IntegerRange.h"
#include "Formula/Precision.h"
#include "Subscripts.h"
#include "Tile/Unpacking.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using raddle::fuse::Precision;

namespace raddle::tile {
namespace {

/// The shortest run of columns, and the most elements of a pattern.
constexpr int64_t finestGrain = 16, largestPattern = 1024;
/// Longer arithmetic on a code is no format.
constexpr size_t mostOperations = 128;

/// `value` without a rounding that changes nothing.
Value skipExactCasts(Value value) {
  auto widen = value.getDefiningOp<arith::ExtFOp>();
  auto cast = widen ? widen.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
  return cast && Precision::of(cast.getIn()).fits(cast.getType())
             ? skipExactCasts(cast.getIn())
             : value;
}

class Finder {
public:
  Finder(Formula &formula, Value row, Value column)
      : formula(formula), indices{row, column} {}

  std::optional<Packing> run(Value wide, Type type, bool looksUp) {
    if (!wide.getType().isF32() || formula.involvesReduction(wide))
      return std::nullopt;
    takeFactors(takeAddend(skipExactCasts(wide)), 1);
    if (looksUp)
      takeKey();
    else
      takeOffset();
    if (!isSupported || !canJoinScales() || !findRead() || !findPeriods() ||
        !findPlaces())
      return std::nullopt;
    std::optional<Decoder> decoder = Decoder::find(found.levels, type);
    if (!decoder || (looksUp && !llvm::equal(found.levels, llvm::seq(16))))
      return std::nullopt;
    found.isFloat8 = bool(decoder->float8);
    found.isNarrow = !looksUp && isExactIn(type, *decoder);
    return found;
  }

private:
  //===--------------------------------------------------------------------===//
  // What changes only between runs
  //===--------------------------------------------------------------------===//

  bool isConstantOver(Value value, int64_t grain) {
    return findTrend(formula, value, indices[1], grain).is(Trend::Constant);
  }
  bool isCoarse(Value value) { return isConstantOver(value, finestGrain); }

  void add(Packing::Terms &terms, Value value, int64_t factor) {
    terms.emplace_back(value, factor);
    while (!isConstantOver(value, found.grain))
      found.grain /= 2;
  }

  /// Returns the product that it is added to.
  Value takeAddend(Value value) {
    Operation *op = value.getDefiningOp();
    if (!isa_and_present<arith::AddFOp, arith::SubFOp>(op))
      return value;
    bool adds = isa<arith::AddFOp>(op);
    Value product = op->getOperand(0), addend = op->getOperand(1);
    if (adds && isCoarse(product))
      std::swap(product, addend);
    if (!isCoarse(addend) || !product.getDefiningOp<arith::MulFOp>())
      return value;
    add(found.addend, addend, adds ? 1 : -1);
    return product;
  }

  void takeFactors(Value value, int64_t power) {
    std::optional<float> number = fuse::getReal(value);
    if (isCoarse(value) &&
        !(number && power > 0 && Precision::ofNumber(*number).digits == 1))
      return add(found.scale, value, power);
    value = skipExactCasts(value);
    Operation *op = value.getDefiningOp();
    isSupported &= power > 0 && factors.size() < mostOperations;
    if (!isSupported || !isa<arith::MulFOp, arith::DivFOp>(op))
      return factors.push_back(value);
    takeFactors(op->getOperand(0), 1);
    takeFactors(op->getOperand(1), isa<arith::DivFOp>(op) ? -1 : 1);
  }

  /// Multiplied before the level is, several could overflow where it is 0.
  bool canJoinScales() const {
    double largest = 1;
    for (auto [factor, power] : found.scale)
      largest *= power > 0 ? Precision::of(factor).largest
                           : 1 / Precision::of(factor).unit;
    return found.scale.size() < 2 || largest <= fuse::kLargest;
  }

  /// Leaves in `factors` or in `whole` what the level is made of.
  void takeOffset() {
    if (factors.size() != 1)
      return;
    Value &level = factors.front();
    if (auto difference = level.getDefiningOp<arith::SubFOp>();
        difference && isCoarse(difference.getRhs()) &&
        !fuse::getReal(difference.getRhs())) {
      add(found.offset, difference.getRhs(), 1);
      level = skipExactCasts(difference.getLhs());
    }
    auto convert = level.getDefiningOp<arith::SIToFPOp>();
    if (!convert || !convert.getIn().getType().isInteger(64))
      return;
    whole = fuse::Affine(convert.getIn());
    factors.clear();
    whole->terms.remove_if([&](std::pair<Value, int64_t> term) {
      bool isOffset = isCoarse(term.first);
      if (isOffset)
        add(found.offset, term.first, -term.second);
      return isOffset;
    });
  }

  /// Whether the two indices enter the factors only through `key`.
  bool dependOnlyOn(Value key) {
    SetVector<Value> reached(llvm::from_range, factors);
    for (size_t next = 0; next < reached.size(); ++next)
      if (Operation *op = reached[next].getDefiningOp();
          op && reached[next] != key)
        reached.insert_range(op->getOperands());
    return llvm::none_of(indices, [&](Value x) { return reached.contains(x); });
  }

  /// Leaves in `whole` an integer of 4 bits that the factors are functions of.
  void takeKey() {
    for (Value input : fuse::findInputs(factors))
      if (input.getType().isInteger(64) && !isCoarse(input) &&
          fuse::findRange(input) == std::pair<int64_t, int64_t>(0, 15) &&
          dependOnlyOn(input)) {
        found.key = input;
        found.entries = std::exchange(factors, {});
        whole = fuse::Affine(input);
        return;
      }
    isSupported = false;
  }

  /// Bounds on the offset, if it is an integer.
  std::optional<std::pair<double, double>> findOffsetRange() const {
    double least = 0, most = 0;
    for (auto [term, factor] : found.offset) {
      Value integer = term;
      if (auto convert = term.getDefiningOp<arith::SIToFPOp>())
        integer = convert.getIn();
      auto range =
          integer.getType().isInteger(64)
              ? fuse::Affine().add(fuse::Affine(integer), factor).getRange()
              : std::nullopt;
      if (!range)
        return std::nullopt;
      least += static_cast<double>(range->first);
      most += static_cast<double>(range->second);
    }
    return std::pair(least, most);
  }

  bool isExactIn(Type type, const Decoder &decoder) {
    Precision scale;
    for (auto [factor, power] : found.scale) {
      scale = scale * Precision::of(factor);
      if (power < 0)
        return false;
    }
    if (!scale.fits(type) || llvm::any_of(found.addend, [&](auto term) {
          return !Precision::of(term.first).fits(type);
        }))
      return false;
    if (found.offset.empty())
      return true;
    auto range = findOffsetRange();
    if (!range || !decoder.table.empty() || decoder.float8)
      return false;
    double limit = std::ldexp(1.0, Precision::of(type).digits);
    auto [lowest, highest] = std::ranges::minmax(found.levels);
    return llvm::all_of(
        std::array{decoder.correction, lowest, highest}, [&](double from) {
          return std::max(from - range->first, range->second - from) <= limit;
        });
  }

  //===--------------------------------------------------------------------===//
  // Where the codes lie
  //===--------------------------------------------------------------------===//

  SmallVector<Value> getLevelInputs() const {
    return whole ? llvm::to_vector(llvm::make_first_range(whole->terms))
                 : factors;
  }

  /// Finds the one read that the level comes from, and the functions of the two
  /// indices that say how.
  bool findRead() {
    SetVector<Value> reached(llvm::from_range, getLevelInputs());
    SmallVector<Operation *> users;
    for (size_t next = 0; next < reached.size(); ++next) {
      Operation *op = reached[next].getDefiningOp();
      if (!op || reached.size() > mostOperations)
        return false;
      if (auto read = dyn_cast<alg::ReadOp>(op)) {
        if (std::exchange(found.read, read))
          return false;
      } else if (llvm::none_of(fuse::findInputs(reached[next]), [](Value x) {
                   return x.getDefiningOp<alg::ReadOp>();
                 })) {
        selectors.push_back(reached[next]);
      } else {
        reached.insert_range(op->getOperands());
        users.push_back(op);
      }
    }
    if (!found.read || found.read.getSubscripts().size() < 2)
      return false;
    Type element = found.read.getTensor().getType().getElementType();
    code = found.read;
    if (getElementBits() == 8 && !element.isInteger(1))
      return true;

    // A word is too much to try every value of. Its code is what is left after
    // one shift, if the level repeats with that.
    llvm::erase_if(users, [&](Operation *op) {
      return !llvm::is_contained(op->getOperands(), code);
    });
    if (!element.isInteger(32) || users.size() != 1 ||
        !isa<arith::ShRSIOp, arith::ShRUIOp>(users.front()) ||
        !llvm::is_contained(selectors, users.front()->getOperand(1)) ||
        llvm::is_contained(getLevelInputs(), code))
      return false;
    code = users.front()->getResult(0);
    shift = users.front()->getOperand(1);
    for (numCodes = 16; numCodes <= 256; numCodes *= 16)
      if (whole ? fuse::findGrowth(*whole, code, numCodes) == 0
                : llvm::all_of(factors, [&](Value factor) {
                    return fuse::findGrowth(factor, code, numCodes) == 0;
                  }))
        return true;
    return false;
  }

  int64_t getElementBits() { return getBits(found.read.getTensor().getType()); }

  /// Along each index, one subscript must grow and all else repeat.
  bool findPeriods() {
    OperandRange subscripts = found.read.getSubscripts();
    std::array<size_t, 2> axes = {};
    for (auto [index, course, axis] : llvm::zip(indices, found.courses, axes)) {
      auto grow = [&](Value x) {
        return fuse::findGrowth(x, index, course.period);
      };
      while (!llvm::all_of(subscripts, grow) ||
             !llvm::all_of(selectors, [&](Value x) { return grow(x) == 0; }))
        if (std::exchange(course.period, 2 * course.period) == maxExtent)
          return false;
      auto grows = [&](Value x) { return grow(x) != 0; };
      if (llvm::count_if(subscripts, grows) != 1)
        return false;
      axis = llvm::find_if(subscripts, grows) - subscripts.begin();
      int64_t growth = grow(subscripts[axis]).value_or(0);
      course.growth = axis + 1 == subscripts.size()
                          ? Point{0, growth * getElementBits()}
                          : Point{growth, 0};
    }
    found.rowAxis = static_cast<int64_t>(std::min(axes[0], axes[1]));
    for (auto [axis, subscript] : llvm::enumerate(subscripts)) {
      fuse::Affine &own = moving.emplace_back(subscript), rest = own;
      auto moves = [&](std::pair<Value, int64_t> term) {
        return llvm::any_of(indices, [&](Value index) {
          return formula.free.dependsOn(term.first, index);
        });
      };
      own.terms.remove_if(std::not_fn(moves));
      rest.terms.remove_if(moves);
      if (!own.terms.empty() && !llvm::is_contained(axes, axis))
        return false;
      if (axis + 1 == subscripts.size() &&
          llvm::any_of(rest.terms, [&](auto term) {
            return term.second * getElementBits() % (8 * vectorBytes) != 0;
          }))
        return false;
    }
    return axes[0] != axes[1] &&
           std::max(axes[0], axes[1]) + 1 == subscripts.size() &&
           found.courses[0].period * found.courses[1].period <= largestPattern;
  }

  /// The level of each code, under the selectors that `at` has.
  SmallVector<float> tabulate(const fuse::Folder &at) {
    bool isSigned =
        !shift &&
        getElementTypeOrSelf(found.read.getTensor()).isSignlessInteger();
    SmallVector<float> levels;
    for (int64_t number : llvm::seq(numCodes)) {
      fuse::Folder folder = at;
      folder.set(code, isSigned ? llvm::SignExtend64<8>(number) : number);
      float level = 1;
      if (whole) {
        std::optional<int64_t> integer = folder.getInteger(*whole);
        level = integer ? static_cast<float>(*integer) : NAN;
      }
      for (Value factor : factors)
        level *= folder.getReal(factor).value_or(NAN);
      levels.push_back(level);
    }
    return levels;
  }

  /// Which bit of its element of the tensor a code starts at. All must have the
  /// same levels.
  std::optional<int64_t> findBit(fuse::Folder &at) {
    std::vector<const void *> key;
    for (Value selector : selectors)
      key.push_back(at.get(selector).getAsOpaquePointer());
    if (llvm::is_contained(key, nullptr))
      return std::nullopt;
    auto [known, isNew] = bits.try_emplace(key);
    if (!isNew)
      return known->second;

    SmallVector<float> levels = tabulate(at);
    int64_t bit = shift ? at.getInteger(shift).value_or(-1) : 0;
    for (int64_t skipped : {0, 4}) {
      auto getNibble = [&](int64_t n) { return n >> skipped & 15; };
      if (levels.size() == 16 || !llvm::all_of(llvm::seq(256), [&](int n) {
            return levels[n] == levels[getNibble(n) << skipped];
          }))
        continue;
      levels = llvm::map_to_vector(llvm::seq(16),
                                   [&](int n) { return levels[n << skipped]; });
      bit += skipped;
    }
    if (found.levels.empty())
      found.levels = levels;
    int64_t width = llvm::Log2_64(levels.size());
    auto isSame = [](float a, float b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    };
    if (llvm::equal(levels, found.levels, isSame) && bit >= 0 &&
        bit % width == 0 && bit + width <= getElementBits())
      known->second = bit;
    return known->second;
  }

  std::optional<Point> findPlace(Point element) {
    fuse::Folder at;
    for (auto [index, position] : llvm::zip(indices, element))
      at.set(index, position);
    std::optional<int64_t> row = at.getInteger(moving[found.rowAxis]),
                           column = at.getInteger(moving.back()),
                           bit = findBit(at);
    if (!row || !column || !bit)
      return std::nullopt;
    return Point{*row, *column * getElementBits() + *bit};
  }

  /// Each bit of a position must be one bit of the place.
  bool findPlaces() {
    std::optional<Point> first = findPlace({0, 0});
    if (!first)
      return false;
    found.firstBit = llvm::mod((*first)[1], 8 * vectorBytes);
    if (found.firstBit >= getElementBits())
      return false;
    auto findOffset = [&](Point element) {
      Point place = findPlace(element).value_or(Point{INT32_MIN, INT32_MIN});
      return Point{place[0] - (*first)[0], place[1] - (*first)[1]};
    };
    Point taken = {0, found.firstBit};
    for (auto [dim, course] : llvm::enumerate(found.courses)) {
      for (Point element = {int64_t{dim == 0}, int64_t{dim == 1}};
           element[dim] < course.period; element[dim] *= 2)
        course.steps.push_back(findOffset(element));
      for (unsigned bit : llvm::seq(llvm::Log2_64(maxExtent) + 2)) {
        Point step = course.getStep(bit);
        // The high nibble may come first.
        if (dim == 1 && bit == 0 && step == Point{0, -4} &&
            (found.firstBit & 4) != 0)
          continue;
        unsigned along = step[0] == 0 ? 1 : 0;
        if (step[along] <= 0 || !llvm::isPowerOf2_64(step[along]) ||
            step[1 - along] != 0 || (taken[along] & step[along]) != 0)
          return false;
        taken[along] |= step[along];
      }
    }
    auto &[down, across] = found.courses;
    for (int64_t number : llvm::seq(down.period * across.period)) {
      Point element = {number / across.period, number % across.period},
            sum = {};
      for (auto [course, position] : llvm::zip(found.courses, element))
        for (auto [bit, step] : llvm::enumerate(course.steps))
          for (unsigned dim : {0, 1})
            sum[dim] += (position >> bit & 1) * step[dim];
      if (findOffset(element) != sum)
        return false;
    }
    return true;
  }

  Formula &formula;
  std::array<Value, 2> indices;
  Packing found;
  bool isSupported = true;
  /// The level is this integer, or else the product of the factors.
  std::optional<fuse::Affine> whole;
  SmallVector<Value> factors;
  /// What it is a function of: the `code`, which is the read after any `shift`,
  /// and values that come from the indices alone.
  Value code, shift;
  int64_t numCodes = 256;
  SmallVector<Value> selectors;
  /// The part of each subscript that the two indices move.
  SmallVector<fuse::Affine> moving;
  std::map<std::vector<const void *>, std::optional<int64_t>> bits;
};

} // namespace

arith::SelectOp findZeroing(arith::TruncFOp cast) {
  auto mask = cast.getIn().getDefiningOp<arith::SelectOp>();
  return mask && isZero(mask.getFalseValue()) ? mask : nullptr;
}

Point Packing::Course::getStep(unsigned bit) const {
  if (bit < steps.size())
    return steps[bit];
  int64_t periods = int64_t{1} << (bit - steps.size());
  return {periods * growth[0], periods * growth[1]};
}

std::optional<Packing> Packing::find(Formula &formula, Value value, Type type,
                                     Value row, Value column) {
  std::optional<Packing> found =
      Finder(formula, row, column).run(value, type, /*looksUp=*/false);
  return found
             ? found
             : Finder(formula, row, column).run(value, type, /*looksUp=*/true);
}

} // namespace raddle::tile
