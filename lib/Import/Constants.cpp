//===- Constants.cpp - Constants as formulas ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A constant tensor with a simple pattern becomes a function of its subscripts,
// which costs no loads, and in which later stages can see a mask.
//
//===----------------------------------------------------------------------===//

#include "Importer.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace raddle::importer {

/// The most runs of equal elements that selects choose between.
constexpr int64_t kMostRuns = 16;
constexpr size_t kMostDigits = 8;

static Scalar getNumber(FormulaBuilder &b, Type type, const APInt &bits) {
  if (auto real = dyn_cast<FloatType>(type))
    return b.real(APFloat(real.getFloatSemantics(), bits).convertToDouble(),
                  type);
  if (type.isInteger(1) || type.isUnsignedInteger())
    return {static_cast<int64_t>(bits.getZExtValue()), type.isInteger(1)};
  return Polynomial(bits.getSExtValue());
}

static APInt getBits(Attribute number) {
  if (auto real = dyn_cast<FloatAttr>(number))
    return real.getValue().bitcastToAPInt();
  return cast<IntegerAttr>(number).getValue();
}

Scalar getConstant(FormulaBuilder &b, Attribute number) {
  return getNumber(b, cast<TypedAttr>(number).getType(), getBits(number));
}

namespace {

/// The bits of a constant's elements, in row-major order.
class Table {
public:
  explicit Table(ElementsAttr elements)
      : type(elements.getElementType()), width(getWidth(type)),
        dense(dyn_cast<DenseElementsAttr>(elements)),
        count(elements.getNumElements()) {
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
      bytes = resource.getData();
  }

  bool hasData() const {
    return dense || std::ssize(bytes) == count * getElementBytes();
  }

  APInt operator[](int64_t position) const {
    if (dense && isa<FloatType>(type))
      return (*(dense.value_begin<APFloat>() + position)).bitcastToAPInt();
    if (dense)
      return *(dense.value_begin<APInt>() + position);
    uint64_t bits = 0;
    for (int64_t byte = getElementBytes(); byte-- > 0;)
      bits = bits << 8 | uint8_t(bytes[position * getElementBytes() + byte]);
    return APInt(64, bits).trunc(width);
  }

  Type type;

private:
  int64_t getElementBytes() const { return llvm::divideCeil(width, 8); }

  unsigned width;
  DenseElementsAttr dense;
  ArrayRef<char> bytes;
  int64_t count;
};

struct Run {
  int64_t start;
  APInt bits;
};

} // namespace

static Scalar selectRun(FormulaBuilder &b, Type type, ArrayRef<Run> runs,
                        const Polynomial &position) {
  if (runs.size() == 1)
    return getNumber(b, type, runs.front().bits);
  size_t half = runs.size() / 2;
  return b.choose(
      b.isAtMost(position, runs[half].start - 1),
      [&] { return selectRun(b, type, runs.take_front(half), position); },
      [&] { return selectRun(b, type, runs.drop_front(half), position); });
}

/// Entry `position` of a list of `count`.
static std::optional<Scalar> lookUp(FormulaBuilder &b, Type type, int64_t count,
                                    function_ref<APInt(int64_t)> get,
                                    const Polynomial &position) {
  SmallVector<Run> runs;
  for (int64_t n = 0; n < count; ++n) {
    if (APInt bits = get(n); runs.empty() || runs.back().bits != bits)
      runs.push_back({n, bits});
    if (std::ssize(runs) > kMostRuns)
      return std::nullopt;
  }
  return selectRun(b, type, runs, position);
}

/// Whether the table is one matrix with constant diagonals, as a causal or
/// window mask is.
static bool isBanded(const Table &table, ArrayRef<int64_t> shape,
                     int64_t count) {
  if (shape.size() < 2 || shape.back() * shape[shape.size() - 2] != count)
    return false;
  int64_t columns = shape.back();
  for (int64_t n = columns; n < count; ++n)
    if (n % columns != 0 && table[n] != table[n - columns - 1])
      return false;
  return true;
}

/// Entry `position` of a table of small integers in which each digit of the
/// position adds a step of its own, as in a list or the subscripts of a view.
static std::optional<Polynomial> sumDigits(IndexAlgebra &algebra,
                                           const Table &table, int64_t count,
                                           const Polynomial &position) {
  if (!table.type.isSignlessIntOrIndex() || table.type.isInteger(1) ||
      count < 2 || !table[0].isSignedIntN(32))
    return std::nullopt;
  int64_t first = table[0].getSExtValue(), stride = 1;
  // The slowest digit comes first.
  SmallVector<int64_t> steps;
  Polynomials radices;
  for (int64_t n = 1; n < count; ++n) {
    if (!table[n].isSignedIntN(32))
      return std::nullopt;
    int64_t entry = table[n].getSExtValue();
    if (n > 1 && entry == table[n - stride].getSExtValue() + steps.front())
      continue;
    if (n % stride != 0 || steps.size() == kMostDigits)
      return std::nullopt;
    if (n > 1)
      radices.insert(radices.begin(), n / stride);
    steps.insert(steps.begin(), entry - first);
    stride = n;
  }
  radices.insert(radices.begin(), llvm::divideCeilSigned(count, stride));
  Polynomial sum = first;
  for (auto [digit, step] :
       llvm::zip_equal(algebra.delinearize(position, radices), steps))
    sum = sum + digit * step;
  return sum;
}

std::optional<Scalar> getConstantElement(FormulaBuilder &b,
                                         ElementsAttr elements, Subscripts at) {
  Table table(elements);
  int64_t count = elements.getNumElements();
  if (count == 0)
    return b.getZero(table.type);
  if (!table.hasData())
    return std::nullopt;
  if (isa<SplatElementsAttr>(elements))
    return getNumber(b, table.type, table[0]);

  ArrayRef<int64_t> shape = elements.getShapedType().getShape();
  Polynomial position = linearize(at, Polynomials(shape.begin(), shape.end()));
  if (std::optional<Polynomial> sum =
          sumDigits(b.algebra, table, count, position))
    return *sum;
  if (!isBanded(table, shape, count))
    return lookUp(
        b, table.type, count, [&](int64_t n) { return table[n]; }, position);
  int64_t columns = shape.back(), lastRow = count / columns - 1;
  auto getDiagonal = [&](int64_t n) {
    return table[n < lastRow ? (lastRow - n) * columns : n - lastRow];
  };
  return lookUp(b, table.type, lastRow + columns, getDiagonal,
                at.back() - at[at.size() - 2] + lastRow);
}

Type getEmbeddedType(Type element) {
  Builder b(element.getContext());
  if (element.isF64())
    return b.getI64Type();
  if (isa<FloatType>(element) && alg::isHeldAsBytes(element))
    return b.getBF16Type();
  if (isa<FloatType>(element) || element.isInteger(1) || element.isInteger(8))
    return element;
  return b.getIntegerType(getWidth(element) <= 32 ? 32 : 64);
}

std::optional<std::string> getBytes(ElementsAttr elements) {
  Table table(elements);
  if (!table.hasData())
    return std::nullopt;
  Type stored = getEmbeddedType(table.type);
  unsigned width = getWidth(stored);
  std::string bytes;
  for (int64_t n = 0, count = elements.getNumElements(); n < count; ++n) {
    APInt bits = table[n];
    if (stored.isBF16() && stored != table.type) {
      APFloat number(cast<FloatType>(table.type).getFloatSemantics(), bits);
      bool isInexact = false;
      number.convert(APFloat::BFloat(), APFloat::rmNearestTiesToEven,
                     &isInexact);
      bits = number.bitcastToAPInt();
    }
    uint64_t word =
        (table.type.isUnsignedInteger() ? bits.zext(width) : bits.sext(width))
            .getZExtValue();
    for (unsigned shift = 0; shift < width; shift += 8)
      bytes.push_back(static_cast<char>(word >> shift));
  }
  return bytes;
}

} // namespace raddle::importer
