//===- Attributes.h - The attributes that the dialect declares --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These go on upstream operations too, so they are discardable attributes. The
// dialect verifies the type of each, and what it is on.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_ALG_ATTRIBUTES_H
#define RADDLE_ALG_ATTRIBUTES_H

#include "llvm/ADT/StringRef.h"

namespace raddle::alg {

/// The argument attribute that holds the user's name for it.
inline constexpr llvm::StringLiteral kNameAttr = "alg.name";
/// The argument and result attribute that holds a tensor's size expressions.
inline constexpr llvm::StringLiteral kShapeAttr = "alg.shape";
/// On an argument or a result of bytes: the type of the elements that they
/// hold.
inline constexpr llvm::StringLiteral kEncodingAttr = "alg.encoding";
/// On a tensor of integers or conditions: data like that of a usual call, as
/// dense integers. It guides choices, and never limits what works.
/// On an index: how many of its positions a mask usually keeps.
inline constexpr llvm::StringLiteral kTypicalAttr = "alg.typical";
/// On an `alg.index`: into how many parts its sweeps are split.
inline constexpr llvm::StringLiteral kPartsAttr = "alg.parts";
/// On a sweep: a power of two, whose multiples no block may straddle.
inline constexpr llvm::StringLiteral kGrainAttr = "alg.grain";
/// On the product of a sweep's state and its repair: that is nearly always 1.
inline constexpr llvm::StringLiteral kSeldomAttr = "alg.seldom";
/// On a quotient, root, power or logarithm: a result that f32 can hold must not
/// be missed by an ulp.
inline constexpr llvm::StringLiteral kExactAttr = "alg.exact";
/// On a sum: its factors have no written order, so any of them may be
/// multiplied and added up first.
inline constexpr llvm::StringLiteral kAnyOrderAttr = "alg.any_order";
/// On a maximum with a constant: the other operand has no gradient at a tie.
inline constexpr llvm::StringLiteral kYieldsTiesAttr = "alg.yields_ties";
/// On a select of the greater or lesser of two values: they share the gradient
/// at a tie.
inline constexpr llvm::StringLiteral kSharesTiesAttr = "alg.shares_ties";

/// On a cast to 16 bits: it is not only a factor, so it rounds where it stands.
inline constexpr llvm::StringLiteral kKeptCastAttr = "alg.kept";
/// On the cast of a scaled factor, which the formula as written does not have.
inline constexpr llvm::StringLiteral kScaledCastAttr = "alg.scaled";

/// On a read of a computed tensor: out of range, the tensor's formula will do
/// in place of 0.
inline constexpr llvm::StringLiteral kInRangeAttr = "alg.in_range";
/// On an `alg.tensor` of f32: the 16-bit type that it may be stored in.
inline constexpr llvm::StringLiteral kStorageAttr = "alg.storage";
/// On a computed tensor of f32, and then on the argument that it becomes: the
/// 16-bit types of the values that it comes from.
inline constexpr llvm::StringLiteral kSourcesAttr = "alg.sources";

/// On an `alg.tensor`: the number of its stage. Without it, the number is 0.
inline constexpr llvm::StringLiteral kStageAttr = "alg.stage";
/// On an `alg.tensor`: it only bounds the data of a mask.
inline constexpr llvm::StringLiteral kSummaryAttr = "alg.summary";
/// On a function: it is a plan or a stage, and Fuse has finished with it.
inline constexpr llvm::StringLiteral kFusedAttr = "alg.fused";

/// On an argument: the number of the result that is written into its memory. On
/// a tensor, with no number: the stage that reads it writes its last result
/// there.
inline constexpr llvm::StringLiteral kInPlaceAttr = "alg.in_place";

/// On a result of a stage's signature: data says where its elements go, and
/// none is to be written twice.
inline constexpr llvm::StringLiteral kUniqueAttr = "alg.unique";

/// On a stage's result of integers that is in place: the `UpdateKind`, by name,
/// with which each element is combined atomically with what is there.
inline constexpr llvm::StringLiteral kAtomicAttr = "alg.atomic";
/// On a result that is in place, whose value is a read of that tensor plus sums
/// of `select(position == place, term, 0)`. Blocks add each term at its place,
/// in no fixed order. Either
/// - the place is an axis, and the result has a stage of its own; or
/// - the term is a product over an axis of the stage's other results, and the
///   position is the index of their sweep. The last three axes are then its
///   runs, the product's columns, and the place within a run.
inline constexpr llvm::StringLiteral kUnorderedAttr = "alg.unordered";
/// On a sum in the second of those forms. It only says where the terms go, and
/// no loop is made for it.
inline constexpr llvm::StringLiteral kPlacingAttr = "alg.placing";
/// The positions in such a run. A warp then adds to neighbouring addresses.
inline constexpr int64_t kAddedRun = 8;

/// On the tensors, and then the function, of a stage that is launched once for
/// each chunk of an axis: the number of chunks, as a host expression. What such
/// stages pass to each other needs room for only one chunk.
inline constexpr llvm::StringLiteral kChunksAttr = "alg.chunks";
/// On an `alg.index` of a stage with `alg.steps`: every tile spans all of it.
inline constexpr llvm::StringLiteral kWholeAttr = "alg.whole";
/// On an `alg.index` that is an axis: the length of a chunk. One launch writes
/// the current chunk, and may leave anything in the next.
inline constexpr llvm::StringLiteral kChunkLengthAttr = "alg.chunk_length";

} // namespace raddle::alg

#endif // RADDLE_ALG_ATTRIBUTES_H
