//===- Tuning.cpp - Tilings by name, and the file that lists them ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tuning.h"

#include "raddle/Support/Text.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using llvm::formatv;

namespace raddle::tile {

constexpr int64_t tuningVersion = 1;

/// How many reductions over indices of the same name come before `loop`.
static int64_t countNamesakes(Operation *loop) {
  int64_t count = 0;
  StringRef name = Formula::getName(getBoundIndex(loop));
  loop->getParentOfType<func::FuncOp>().walk([&](Operation *op) {
    if (op == loop)
      return WalkResult::interrupt();
    if (needsLoop(op) && !op->hasAttr(alg::kPlacingAttr))
      count += Formula::getName(getBoundIndex(op)) == name ? 1 : 0;
    return WalkResult::advance();
  });
  return count;
}

std::string getTileName(const Tiling &tiling) {
  auto name = [](Value index) { return index ? Formula::getName(index) : "-"; };
  return formatv("rows {0}={1} columns {2}={3}", name(tiling.row),
                 tiling.getRows(), name(tiling.column), tiling.columns);
}

std::string getName(const Candidate &candidate) {
  const Tiling &tiling = candidate.tiling;
  std::string text = getTileName(tiling);
  if (tiling.walksColumns)
    text += " walked";
  if (tiling.loop)
    text += formatv(" loop{0} {1}{2}={3}", tiling.otherLoops ? "s" : "",
                    Formula::getName(getBoundIndex(tiling.loop)),
                    std::string(countNamesakes(tiling.loop), '\''),
                    tiling.loopBlock);
  else if (candidate.formula->steps)
    text += formatv(" steps {0}", tiling.loopBlock);
  text += formatv(" block {0}", tiling.block);
  if (const Arrangement &own = tiling.arrangement; !own.isAccumulator())
    text += formatv(" across {0} patch {1}x{2}", own.across, own.patch[0],
                    own.patch[1]);
  else if (!own.family->hasOneGrid())
    text += formatv(" subtile {0} waves {1}x{2}", own.grid.rows,
                    warpgroupWarps / own.grid.across, own.grid.across);
  const Tactics &tactics = tiling.tactics;
  if (tactics.persistence > 0)
    text += formatv(" persistent {0}", tactics.persistence);
  if (tactics.cluster > 1)
    text += formatv(" cluster {0}", tactics.cluster);
  if (tactics.residents > 1)
    text += formatv(" resident {0}", tactics.residents);
  if (tactics.storesBoxes)
    text += " boxes";
  if (tactics.polynomial > 0)
    text += formatv(" polynomial {0}/8", tactics.polynomial);
  return text;
}

bool isTilingName(StringRef text) {
  return llvm::Regex(
             "^rows .*=[0-9]+ columns .*=[0-9]+( walked)?( loops? .*=[0-9]+| "
             "steps [0-9]+)? "
             "block [0-9]+( (across [0-9]+ patch|subtile [0-9]+ waves) "
             "[0-9]+x[0-9]+)?( persistent [0-9]+)?( cluster [0-9]+)?( resident "
             "[0-9]+)?( boxes)?"
             "( polynomial [0-9]+/8)?$")
      .match(text);
}

llvm::Expected<TuningFile> readTuning(StringRef path, StringRef target) {
  auto fail = [&](const Twine &cause) {
    return llvm::createStringError("the tuning file '" + path + "' " + cause);
  };
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return fail("cannot be read: " + buffer.getError().message());
  llvm::Expected<llvm::json::Value> json = parseJson((*buffer)->getBuffer());
  if (!json)
    return fail("is not JSON: " + toString(json.takeError()));
  const llvm::json::Object *file = json->getAsObject();
  if (!file || file->getInteger("format_version") != tuningVersion)
    return fail("must have format_version " + Twine(tuningVersion));
  if (file->getString("target") != target)
    return fail("is not for " + target);
  const llvm::json::Object *stages = file->getObject("stages");
  if (!stages)
    return fail("has no stages");
  TuningFile tuning = {.isMeasured = file->getArray("trials") != nullptr};
  for (const auto &[function, value] : *stages) {
    std::optional<StringRef> tiling = value.getAsString();
    if (!tiling)
      return fail("must give stage '" + StringRef(function) + "' a string");
    if (!isTilingName(*tiling))
      return fail("gives stage '" + StringRef(function) + "' the text '" +
                  *tiling +
                  "', which is not a tiling; copy one from `tiling` or "
                  "`runners_up` in the report");
    tuning.tilings[function.str()] = tiling->str();
  }
  return tuning;
}

} // namespace raddle::tile
