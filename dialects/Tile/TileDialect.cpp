//===- TileDialect.cpp - The tile dialect, its types and layouts ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tile/TileOps.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tile;

#include "Tile/TileDialect.cpp.inc"
#include "Tile/TileEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Tile/TileAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "Tile/TileTypes.cpp.inc"
#define GET_OP_CLASSES
#include "Tile/TileOps.cpp.inc"

LogicalResult TileDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attr) {
  Attribute value = attr.getValue();
  auto number = dyn_cast<IntegerAttr>(value);
  bool isValid =
      llvm::StringSwitch<bool>(attr.getName())
          .Case(polynomialAttr, number && number.getValue().ule(8))
          .Cases({ofPowerAttr, stepsAttr}, isa<UnitAttr>(value))
          .Case(anewAttr, isa<IntegerAttr>(value))
          .Cases({typicalTripsAttr, typicalMaskedAttr, typicalShareAttr,
                  typicalRowAttr, typicalElementsAttr},
                 isa<FloatAttr>(value))
          .Case(typicalTilesAttr, isa<DenseF64ArrayAttr>(value))
          .Case(spareRegistersAttr, bool(number))
          .Default(false);
  if (!isValid)
    return op->emitOpError("cannot have ") << attr.getName() << " = " << value;
  return success();
}

namespace {
/// Prints each layout once, under a name that gives its shape.
struct LayoutAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attr, raw_ostream &os) const override {
    auto layout = dyn_cast<LayoutAttr>(attr);
    if (!layout)
      return AliasResult::NoAlias;
    auto [rows, columns] = layout.getValue().getShape();
    os << "r" << rows << "x" << columns << "l";
    return AliasResult::FinalAlias;
  }
};
} // namespace

void TileDialect::initialize() {
  addAttributes<LayoutAttr, PlanAttr>();
  addTypes<SharedType>();
  addOperations<
#define GET_OP_LIST
#include "Tile/TileOps.cpp.inc"
      >();
  addInterfaces<LayoutAliases>();
}

static ParseResult parseDigits(AsmParser &parser, StringRef name,
                               Digits &digits) {
  auto parseDigit = [&]() -> ParseResult {
    Digit &digit = digits.emplace_back();
    return failure(parser.parseLSquare() || parser.parseInteger(digit.radix) ||
                   parser.parseComma() || parser.parseInteger(digit.step[0]) ||
                   parser.parseComma() || parser.parseInteger(digit.step[1]) ||
                   parser.parseRSquare());
  };
  return failure(
      parser.parseKeyword(name) || parser.parseEqual() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseDigit));
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  RegisterLayout layout;
  if (parser.parseLess() ||
      parseDigits(parser, "registers", layout.registers) ||
      parser.parseComma() || parseDigits(parser, "lanes", layout.lanes) ||
      parser.parseComma() || parseDigits(parser, "warps", layout.warps) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<LayoutAttr>(loc, parser.getContext(), layout);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  auto printDigits = [&](StringRef prefix, ArrayRef<Digit> digits) {
    printer << prefix << " = [";
    interleaveComma(digits, printer, [&](const Digit &digit) {
      printer << "[" << digit.radix << ", " << digit.step[0] << ", "
              << digit.step[1] << "]";
    });
    printer << "]";
  };
  printDigits("<registers", getValue().registers);
  printDigits(", lanes", getValue().lanes);
  printDigits(", warps", getValue().warps);
  printer << ">";
}

// ODS fixes this signature.
// NOLINTBEGIN(performance-unnecessary-value-param)
LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 RegisterLayout layout) {
  // NOLINTEND(performance-unnecessary-value-param)
  if (!layout.coversShape())
    return emitError() << "the digits must reach every element exactly once";
  if (!llvm::is_contained({32, 64}, countValues(layout.lanes)) ||
      countValues(layout.warps) % warpgroupWarps != 0)
    return emitError()
           << "a layout must span 32 or 64 lanes, and whole warpgroups";
  return success();
}

LogicalResult SharedType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 int64_t rows, int64_t columns, Type element,
                                 bool tensor) {
  bool isTable = element.isF32() && rows == 1;
  if (tensor && rows != tensorRows)
    return emitError() << "a tile in tensor memory has " << tensorRows
                       << " rows";
  if (!getOperand(element) && !element.isInteger(32))
    return emitError() << "a shared tile holds what a product can take, not "
                       << element;
  if (!isTable && (rows <= 0 || rows % 8 != 0))
    return emitError() << "the rows must be a multiple of 8";
  if (int64_t step = getBits(element) == 8 ? 2 * productDepth : productDepth;
      columns <= 0 || columns % step != 0)
    return emitError() << "the columns must be a multiple of " << step;
  return success();
}

bool tile::isFloat8(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() == 8;
}

int64_t SharedType::getElementBytes() const {
  return getBits(getElementType()) / 8;
}

Type tile::getSumType(Type factor) {
  Builder b(factor.getContext());
  return isa<IntegerType>(factor) ? Type(b.getI32Type()) : b.getF32Type();
}

const ProductAtom *tile::findProduct(Operation *op, Type element,
                                     bool inTensorMemory) {
  std::optional<Operand> operand = getOperand(element);
  return operand ? getArchitecture(op).findProduct(*operand, inTensorMemory)
                 : nullptr;
}

int64_t tile::getStepDepth(Type element, const Architecture &target) {
  return 8 * target.getPlainFamily().stepBytes / getBits(element);
}

const Architecture &tile::getArchitecture(Operation *op) {
  auto kernel = op->getParentOfType<KernelOp>();
  return kernel ? kernel.getArchitecture() : Architecture::getAll().front();
}

bool tile::isZero(Value value) {
  return matchPattern(value, m_AnyZeroFloat()) || matchPattern(value, m_Zero());
}

bool tile::isRegisterTile(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  auto layout =
      tensor ? dyn_cast_or_null<LayoutAttr>(tensor.getEncoding()) : nullptr;
  return layout && tensor.getElementType().isSignlessIntOrFloat() &&
         llvm::equal(tensor.getShape(), layout.getValue().getShape());
}

bool tile::isTensorTile(Type type) {
  auto tile = dyn_cast<SharedType>(type);
  return tile && tile.getTensor();
}

const RegisterLayout &tile::getLayout(Type registerTile) {
  Attribute encoding = cast<RankedTensorType>(registerTile).getEncoding();
  return cast<LayoutAttr>(encoding).getValue();
}

RankedTensorType tile::getTileType(const RegisterLayout &layout, Type element) {
  return RankedTensorType::get(layout.getShape(), element,
                               LayoutAttr::get(element.getContext(), layout));
}

Point tile::getShape(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return {tensor.getDimSize(0), tensor.getDimSize(1)};
  return {1, 1};
}

SharedType tile::asShared(Type tile) {
  if (auto shared = dyn_cast<SharedType>(tile))
    return shared;
  auto [rows, columns] = getShape(tile);
  return SharedType::get(tile.getContext(), rows, columns,
                         getElementTypeOrSelf(tile));
}

int64_t tile::countRegisters(Type type) {
  if (isa<SharedType>(type))
    return 0;
  int64_t elements =
      isa<RankedTensorType>(type) ? getLayout(type).getNumRegisters() : 1;
  return llvm::divideCeilSigned(elements * getBits(type), 32);
}
