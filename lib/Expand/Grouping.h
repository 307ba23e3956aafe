//===- Grouping.h - Terms in the order of their keys ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EXPAND_GROUPING_H
#define RADDLE_LIB_EXPAND_GROUPING_H

#include "CountingSort.h"

namespace raddle::fuse {

/// The combinations of some indices, sorted stably by a key. The members of a
/// *group* share their key, and so follow each other.
class Grouping {
public:
  /// A term's key is its place among `sizes`, or else one more than any place.
  struct Keys {
    llvm::SmallVector<mlir::Value> places;
    llvm::SmallVector<mlir::Attribute> sizes;
    /// Null, or which terms have a place at all.
    mlir::Value mask;

    bool operator==(const Keys &) const = default;
  };

  /// Any other index of the keys has a sort for each of its positions. Unless
  /// it `isAskedForAll`, only groups that have a member may be asked for.
  Grouping(Expander &b, Keys keys, mlir::ValueRange indices,
           bool isAskedForAll);

  /// The number of the group at some `places`.
  mlir::Value findGroup(mlir::ValueRange places) const;
  /// Where a group begins among the sorted terms, and where it ends.
  std::pair<mlir::Value, mlir::Value> findRun(mlir::Value group) const;
  /// The group of the term at a sorted `position`, and its indices. Where the
  /// term is not `wanted`, most reads at those are out of range.
  mlir::Value getGroup(mlir::Value position) const;
  Replacements getTerm(mlir::Value position, mlir::Value wanted) const;

  /// Reduces `term` over a group, in a fixed order and with no long loop.
  mlir::Value reduce(alg::ReduceKind kind, mlir::Value term,
                     mlir::Value group) const;

  Keys keys;
  Flattened terms;
  /// How many groups have a place.
  mlir::Attribute count;
  Lines sorted;

private:
  void findRuns(mlir::Value key, bool isAskedForAll);
  mlir::Attribute sampleRuns(mlir::Value key) const;

  Expander &b;
  mlir::Value runs;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_EXPAND_GROUPING_H
