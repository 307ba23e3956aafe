//===- Unpacking.cpp - How threads take packed values apart ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tile/Unpacking.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::tile;

/// The float whose last digit counts ones.
static float getUnitCarrier(Type type) { return type.isBF16() ? 128 : 1024; }

static bool isWhole(float x) { return x == std::floor(x); }

static std::optional<Decoder> findLinear(ArrayRef<float> levels, Type type) {
  int64_t count = std::ssize(levels);
  float carrier = getUnitCarrier(type), least = *llvm::min_element(levels);
  int64_t flip = levels.front() == least ? 0 : count / 2;
  for (int64_t code : llvm::seq(count))
    if (levels[code] != least + static_cast<float>(code ^ flip))
      return std::nullopt;
  Decoder decoder = {.width = llvm::Log2_64(count)};
  if (static_cast<float>(count) > carrier) {
    decoder.splitsCode = true;
    decoder.flip = flip;
    decoder.carrier = carrier;
    decoder.correction = least + carrier;
  } else {
    // A negative carrier leaves a correction that a zero point makes smaller.
    decoder.flip = flip ^ (count - 1);
    decoder.carrier = -carrier;
    decoder.correction = least + carrier + static_cast<float>(count - 1);
  }
  return isWhole(least) && std::abs(least) <= carrier &&
                 std::abs(decoder.correction) <= 2 * carrier
             ? std::optional(decoder)
             : std::nullopt;
}

static std::optional<Decoder> findTable(ArrayRef<float> levels, Type type) {
  constexpr float mostSteps = 127, finest = 0x1p-12F, coarsest = 16;
  float least = *llvm::min_element(levels), unit = coarsest;
  auto isMultiple = [&](float level) { return isWhole(level / unit); };
  while (unit >= finest && !llvm::all_of(levels, isMultiple))
    unit /= 2;
  if (levels.size() != 16 || unit < finest ||
      *llvm::max_element(levels) - least > mostSteps * unit ||
      std::abs(least) > mostSteps * unit)
    return std::nullopt;
  Decoder decoder = {.width = 4, .carrier = getUnitCarrier(type) * unit};
  for (float level : levels)
    decoder.table.push_back(static_cast<uint8_t>((level - least) / unit));
  decoder.correction = least - decoder.carrier;
  return decoder;
}

static std::optional<Decoder> findFloat8(ArrayRef<float> levels,
                                         MLIRContext *context) {
  for (FloatType type : std::array<FloatType, 2>{Float8E4M3FNType::get(context),
                                                 Float8E5M2Type::get(context)})
    if (llvm::equal(levels, llvm::seq(256), [&](float level, int code) {
          float own = APFloat(type.getFloatSemantics(), APInt(8, code))
                          .convertToFloat();
          return level == own || (std::isnan(level) && std::isnan(own));
        }))
      return Decoder{.width = 8, .float8 = type};
  return std::nullopt;
}

std::optional<Decoder> Decoder::find(ArrayRef<float> levels, Type type) {
  if (!isa<Float16Type, BFloat16Type>(type) ||
      (levels.size() != 16 && levels.size() != 256))
    return std::nullopt;
  if (!llvm::all_of(levels, [](float x) { return std::isfinite(x); }))
    return findFloat8(levels, type.getContext());
  std::optional<Decoder> linear = findLinear(levels, type);
  return linear ? linear : findTable(levels, type);
}

bool Decoder::leavesNibble(const CodePlaces &places) const {
  return table.empty() && std::abs(carrier) > UINT8_MAX &&
         places.pairsShareBytes();
}

CodePlaces::CodePlaces(UnpackOp op)
    : swapsPairs(op.getAcross().front() == -4), down(op.getDown()),
      across(op.getAcross()), layout(getLayout(op.getType())),
      first(op.getFirstBit() + locate({op.getFirstRow(), 0})) {
  if (swapsPairs)
    first += std::exchange(across.front(), 4);
  for (const Digit &digit :
       llvm::concat<const Digit>(layout.lanes, layout.warps))
    for (int64_t value : llvm::seq(digit.radix))
      threadBits |= locate({value * digit.step[0], value * digit.step[1]});
  int64_t registerBits = 0;
  for (int64_t reg : llvm::seq(layout.getNumRegisters()))
    registerBits |= locateRegister(reg) - first;

  while (accessBytes < vectorBytes && (registerBits & 8 * accessBytes) != 0)
    accessBytes *= 2;
  // A word that gives one byte is better read as that.
  if (pairsShareBytes() && accessBytes == 4 && (registerBits & 24) == 0)
    accessBytes = 1;
  llvm::SetVector<int64_t> starts;
  for (int64_t reg : llvm::seq(layout.getNumRegisters()))
    starts.insert(locateRegister(reg) & -(8 * accessBytes));
  accesses.assign(starts.begin(), starts.end());
}

int64_t CodePlaces::locate(Point element) const {
  int64_t place = 0;
  for (auto [steps, position] :
       llvm::zip(std::array<ArrayRef<int64_t>, 2>{down, across}, element))
    for (auto [bit, step] : llvm::enumerate(steps))
      place += (position >> bit & 1) * step;
  return place;
}

int64_t CodePlaces::locateRegister(int64_t reg) const {
  return first + locate(raddle::locate(layout.registers, reg));
}

Decoder UnpackOp::getDecoder() {
  return Decoder::find(getLevels(), getType().getElementType())
      .value_or(Decoder());
}

LogicalResult UnpackOp::verify() {
  const RegisterLayout &layout = getLayout(getType());
  std::optional<WarpTile> tile = WarpTile::match(layout);
  if (!tile || tile->warpsAcross != 1)
    return emitOpError("must give whole rows in the layout of an accumulator");
  if (getDecoder().width == 0)
    return emitOpError("has levels that no decoder gives in ")
           << getType().getElementType();
  auto [rows, columns] = getShape(getType());
  if (getFirstRow() % rows != 0 ||
      getDown().size() < llvm::Log2_64_Ceil(getFirstRow() + rows) ||
      getAcross().size() < llvm::Log2_64_Ceil(columns))
    return emitOpError("needs a step for each bit of a row and of a column");
  if (CodePlaces(*this).locateRegister(layout.getNumRegisters() - 1) >=
      8 * getSource().getType().getBytes())
    return emitOpError("reads past the end of its tile");
  if (getTable() &&
      (getNarrow() || !llvm::equal(getLevels(), llvm::seq(16)) ||
       !getTable().getType().getElementType().isF32() ||
       getShape(getTable().getType()) != Point{1, countValues(layout.lanes)}))
    return emitOpError(
        "needs a table of one f32 in each lane, for 4-bit codes");
  for (Value runs : getRuns())
    if (int64_t count = getShape(runs.getType())[1];
        !getElementTypeOrSelf(runs).isF32() ||
        getLayout(runs.getType()) != tile->getLayoutOfRuns(count) ||
        columns % (8 * count) != 0)
      return emitOpError("needs an f32 for each row and each run of columns");
  return success();
}
