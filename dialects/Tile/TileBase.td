//===- TileBase.td - The tile dialect, its types and layouts -*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_TILEBASE_TD
#define RADDLE_TILE_TILEBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::raddle::tile";
  let summary = "What one block computes, on tiles (internal)";
  let description = [{
    A tile in registers is a rank-2 `tensor` whose encoding is a `#tile.layout`,
    and upstream `arith` and `math` work on it element by element. A tile in
    shared memory is a `!tile.shared`. Scalars are the same in all threads.

    Tensors in global memory are named by number: the arguments of the kernel's
    function, then its results.
  }];
  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which register, lane and warp holds each element";
  let description = [{
    Each digit is `[radix, row step, column step]`, least significant first.

    ```mlir
    #tile.layout<registers = [[2, 8, 0]], lanes = [[4, 0, 0], [8, 1, 0]],
                 warps = [[4, 16, 0]]>
    ```
  }];
  let parameters = (ins AttrParameter<"::raddle::RegisterLayout", "",
                                      "const ::raddle::RegisterLayout &">:$value);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Tile_PlanAttr : AttrDef<Tile_Dialect, "Plan"> {
  let mnemonic = "plan";
  let summary = "The choices that make one kernel of a fused function";
  let description = [{
    `row` and `column` number the result indices along a tile, `loop` the reduction
    to pipeline, and `regrouping` the copy of the function with packed rows that
    those refer to. Each is -1 for none. With `other_loops`, the other long
    reductions that hold products are pipelined too.

    A role's `rows` x `columns` are an accumulator with `warps_across` warps side by
    side, unless `threads_across` threads each hold a `patch_rows` x `patch_columns`.
    A trip covers `loop_block` positions in a pipelined loop, and `block` in the
    others. The rest are the tactics of docs/tiling.md.

    ```mlir
    #tile.plan<row = 0, column = 1, loop = 0, subtiles = 2, columns = 256, loop_block = 64>
    ```
  }];
  let parameters = (ins
      DefaultValuedParameter<"int64_t", "-1">:$regrouping,
      DefaultValuedParameter<"int64_t", "-1">:$row,
      DefaultValuedParameter<"int64_t", "-1">:$column,
      DefaultValuedParameter<"int64_t", "-1">:$loop,
      DefaultValuedParameter<"bool", "false">:$other_loops,
      DefaultValuedParameter<"int64_t", "1">:$subtiles,
      DefaultValuedParameter<"int64_t", "64">:$rows,
      "int64_t":$columns,
      DefaultValuedParameter<"int64_t", "1">:$warps_across,
      DefaultValuedParameter<"int64_t", "0">:$threads_across,
      DefaultValuedParameter<"int64_t", "1">:$patch_rows,
      DefaultValuedParameter<"int64_t", "1">:$patch_columns,
      DefaultValuedParameter<"int64_t", "64">:$loop_block,
      DefaultValuedParameter<"int64_t", "64">:$block,
      DefaultValuedParameter<"bool", "false">:$walks_columns,
      DefaultValuedParameter<"bool", "true">:$aligned,
      DefaultValuedParameter<"int64_t", "0">:$cache_bytes,
      DefaultValuedParameter<"int64_t", "0">:$persistence,
      DefaultValuedParameter<"int64_t", "1">:$cluster,
    DefaultValuedParameter<"int64_t", "1">:$residents,
      DefaultValuedParameter<"bool", "false">:$stores_boxes,
      DefaultValuedParameter<"int64_t", "0">:$polynomial);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Tile_SharedType : TypeDef<Tile_Dialect, "Shared"> {
  let mnemonic = "shared";
  let summary = "A tile that roles can share";
  let description = [{
    In shared memory, rows are contiguous, and the target decides how they are cut
    and swizzled. A `tensor` tile is in tensor memory, and has 128 rows.

    ```mlir
    !tile.shared<128, 64, bf16>
    !tile.shared<128, 64, f32, tensor = true>
    ```
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns,
                        "::mlir::Type":$elementType,
                        DefaultValuedParameter<"bool", "false">:$tensor);
  let assemblyFormat =
      "`<` $rows `,` $columns `,` $elementType (`,` `tensor` `=` $tensor^)? `>`";
  let skipDefaultBuilders = 1;
  let builders = [
    TypeBuilder<(ins "int64_t":$rows, "int64_t":$columns, "::mlir::Type":$elementType,
                     CArg<"bool", "false">:$tensor), [{
      return $_get($_ctxt, rows, columns, elementType, tensor);
    }]>
  ];
  let extraClassDeclaration = [{
    int64_t getElementBytes() const;
    int64_t getBytes() const {
      return getRows() * getColumns() * getElementBytes();
    }
    /// The bytes of shared memory up to where the next tile may start.
    int64_t getFootprint(const Architecture &target) const {
      return getTensor() ? 0
                         : ::llvm::divideCeilSigned(getBytes(), target.tileAlignment) *
                               target.tileAlignment;
    }
    /// The same in columns of tensor memory.
    int64_t getTensorColumns() const {
      return getTensor()
                 ? ::llvm::divideCeilSigned(getColumns() * getElementBytes(), 64) * 16
                 : 0;
    }
    /// As TMA writes it.
    SharedLayout getLayout() const {
      return SharedLayout::get(getRows(), getColumns() * getElementBytes());
    }
    Point getShape(bool transposed) const {
      return transposed ? Point{getColumns(), getRows()}
                        : Point{getRows(), getColumns()};
    }
  }];
  let genVerifyDecl = 1;
}

def Tile_Int : TypedSignlessIntegerAttrBase<I64, "int64_t", "64-bit integer"> {
  let convertFromStorage = "$_self.getInt()";
}

def Tile_Combiner : I32EnumAttr<"Combiner", "a way to combine elements", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"Min", 2, "min">]> {
  let cppNamespace = "::raddle::tile";
}

def Tile_Registers : Type<CPred<"::raddle::tile::isRegisterTile($_self)">,
    "a tile in registers", "::mlir::RankedTensorType">;

def Tile_Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;
def Tile_Value : AnyTypeOf<[Tile_Scalar, Tile_Registers],
                           "a scalar or a tile in registers">;

class Tile_ValueOf<Type element> : Type<
    And<[Tile_Value.predicate,
         SubstLeaves<"$_self", "::mlir::getElementTypeOrSelf($_self)",
                     element.predicate>]>,
    "a scalar or tile of " # element.summary>;

// The operands and rules of a product, which `pipe.issue` shares.
class Tile_ProductBase<Dialect dialect, string mnemonic, list<Trait> traits>
    : Op<dialect, mnemonic, !listconcat(traits, [OptionalTypesMatchWith<
          "the accumulator has the result's type", "result", "accumulator",
          "$_self">])> {
  let arguments = (ins AnyTypeOf<[Tile_SharedType, Tile_Registers]>:$lhs,
                       AnyTypeOf<[Tile_SharedType, Tile_Registers]>:$rhs,
                       Optional<Tile_Registers>:$accumulator,
                       DefaultValuedAttr<Tile_Int, "0">:$first_row,
                       UnitAttr:$lhs_transposed, UnitAttr:$rhs_transposed,
                       OptionalAttr<Tile_Int>:$staging, UnitAttr:$interleaved,
                       UnitAttr:$lhs_unsigned, UnitAttr:$rhs_unsigned);
  let results = (outs Tile_Registers:$result);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$sums, "::mlir::Value":$lhs, "::mlir::Value":$rhs,
                   "::mlir::Value":$accumulator), [{
      $_state.addTypes(sums);
      $_state.addOperands({lhs, rhs});
      if (accumulator)
        $_state.addOperands(accumulator);
    }]>
  ];
  let assemblyFormat = [{
    $lhs `,` $rhs (`plus` $accumulator^)? attr-dict `:`
    qualified(type($lhs)) `,` qualified(type($rhs)) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The right factor as the tensor cores read it.
    ::raddle::tile::SharedType getRhsTile() {
      return ::raddle::tile::asShared(getRhs().getType());
    }
    const ::raddle::ProductAtom &getAtom() {
      return *::raddle::tile::findProduct(*this, getRhsTile().getElementType(), false);
    }
    bool isAsync() { return getAtom().family->isAsync; }
    /// The number of terms in each sum.
    int64_t getDepth() { return getRhsTile().getShape(getRhsTransposed())[0]; }
  }];
  let hasVerifier = 1;
}

#endif // RADDLE_TILE_TILEBASE_TD
