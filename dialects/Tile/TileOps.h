//===- TileOps.h - The tile dialect -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_TILEOPS_H
#define RADDLE_TILE_TILEOPS_H

#include "raddle/Layout/Layout.h"
#include "raddle/Target/Architecture.h"
#include "raddle/Target/Types.h"

#include "Tile/Attributes.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "Tile/TileDialect.h.inc"
#include "Tile/TileEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "Tile/TileAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "Tile/TileTypes.h.inc"

namespace raddle::tile {

/// The warps that hold a product's sub-tile.
constexpr int64_t warpgroupWarps = 4;
/// The rows of a wgmma, and the terms that it sums.
constexpr int64_t subtileRows = 64;
constexpr int64_t productDepth = 16;
/// The rows of tensor memory.
constexpr int64_t tensorRows = 128;
/// The most columns of a product, and the most rows of a load's box.
constexpr int64_t maxExtent = 256;
/// The widest access that a thread can make.
constexpr int64_t vectorBytes = 16;
/// The axes that TMA can address.
constexpr size_t maxBoxRank = 5;
/// Each warp's room for the pieces of a result that TMA has yet to store.
constexpr int64_t outboxBytes = 4096;

bool isFloat8(mlir::Type type);

struct Decoder;
/// The type of a sum of products of `factor`s.
mlir::Type getSumType(mlir::Type factor);
/// The atom by which the kernel around `op` multiplies such elements, or null.
const ProductAtom *findProduct(mlir::Operation *op, mlir::Type element,
                               bool inTensorMemory);
/// What the terms of a product of such elements are a multiple of.
int64_t getStepDepth(mlir::Type element, const Architecture &target);
/// The architecture of the kernel that holds `op`. Outside one, the first.
const Architecture &getArchitecture(mlir::Operation *op);

/// Whether `value` is a constant 0 of any type.
bool isZero(mlir::Value value);
bool isRegisterTile(mlir::Type type);
bool isTensorTile(mlir::Type type);
const RegisterLayout &getLayout(mlir::Type registerTile);
mlir::RankedTensorType getTileType(const RegisterLayout &layout,
                                   mlir::Type element);

/// The rows and columns of a tile in registers; 1 x 1 for a scalar.
Point getShape(mlir::Type type);

/// The tile in shared memory with the shape and elements of `tile`.
SharedType asShared(mlir::Type tile);

/// The 32-bit registers that a value of `type` takes in each thread.
int64_t countRegisters(mlir::Type type);

/// Adds, or takes the larger or smaller of, two values of one type.
mlir::Value combine(mlir::OpBuilder &builder, mlir::Location loc, Combiner kind,
                    mlir::Value lhs, mlir::Value rhs);

/// Checks the operands of a `tile.product` or `pipe.issue`.
mlir::LogicalResult verifyProduct(mlir::Operation *op, int64_t firstRow,
                                  bool lhsTransposed, bool rhsTransposed,
                                  bool isStaged);

} // namespace raddle::tile

#define GET_OP_CLASSES
#include "Tile/TileOps.h.inc"

#endif // RADDLE_TILE_TILEOPS_H
