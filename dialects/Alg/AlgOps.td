//===- AlgOps.td - The algebra dialect ---------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_ALG_OPS
#define RADDLE_ALG_OPS

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Alg_Dialect : Dialect {
  let name = "alg";
  let cppNamespace = "::raddle::alg";
  let summary = "Formulas over named indices";
  let description = [{
    An operator is a `func.func` whose body is a flat graph of *scalar* values.
    Each value is a function of its *free indices*: the `alg.index` values that
    it depends on and that no reduction has bound. Arithmetic is upstream
    `arith` and `math` on f32, f64, i64 and i1. Narrower floats appear only as the
    results of reads and casts, as factors of a product, and as stored values.

    A *size expression* is an attribute: an integer, the name of a run-time
    size, or `[op, a, b]` with `op` one of `+ - * // min max` in quotes.
    Constants are folded, so sizes written alike are equal attributes.

    Arguments carry `alg.name`. Tensor arguments and results carry `alg.shape`,
    an array of size expressions. `Alg/Attributes.h` declares the attributes that
    passes leave for each other, and any other name is an error.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

class Alg_Op<string mnemonic, list<Trait> traits = []>
    : Op<Alg_Dialect, mnemonic, traits>;

def Alg_SizeExpr : Attr<CPred<"::raddle::alg::isSizeExpr($_self)">,
    "a size: an integer, a name, or [\"+\" | \"-\" | \"*\" | \"//\", size, size]"> {
  let storageType = "::mlir::Attribute";
  let returnType = "::mlir::Attribute";
  let convertFromStorage = "$_self";
}

def Alg_Scalar : AnyTypeOf<[AnyFloat, I64, I1]>;

def Alg_ReduceKind : I32EnumAttr<"ReduceKind", "a kind of reduction", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"Min", 2, "min">,
    I32EnumAttrCase<"ArgMax", 3, "argmax">,
    I32EnumAttrCase<"ArgMin", 4, "argmin">]> {
  let cppNamespace = "::raddle::alg";
}

//===----------------------------------------------------------------------===//
// The notation
//===----------------------------------------------------------------------===//

def Alg_IndexOp : Alg_Op<"index",
    [DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "An index that ranges over 0 .. size - 1";
  let description = [{
    The value is the index's identity; the name is for people. Two indices of
    one name and size are different indices, so the op counts as an allocation
    and is never merged with another. A negative size is an empty range.
    Reductions over an index that is `as_written` are never refactored; they go
    into an `alg.redo`. A `grain` is a power of two that divides the size, and whose
    multiples no block of the index is to straddle.

    In a stage, an axis of a result may be `at` a position that is computed from
    other indices, or from data. The stage then ranges over those indices. A position
    out of range writes nothing.

    ```mlir
    %i = alg.index "i" size "M"
    %d = alg.index "d" size 128
    ```
  }];
  let arguments = (ins StrAttr:$name, Alg_SizeExpr:$size, UnitAttr:$as_written,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPowerOf2]>>:$grain,
                       Optional<I64>:$at);
  let results = (outs Res<I64, "", [MemAlloc]>:$result);
  let builders = [
    OpBuilder<(ins "::llvm::StringRef":$name, "::mlir::Attribute":$size,
                   CArg<"bool", "false">:$asWritten), [{
      build($_builder, $_state, name, size, asWritten, ::mlir::IntegerAttr(),
            ::mlir::Value());
    }]>
  ];
  let assemblyFormat = [{
    $name `size` custom<SizeExpr>($size) (`as_written` $as_written^)?
    (`at` $at^)? attr-dict
  }];
}

def Alg_SizeOp : Alg_Op<"size", [Pure]> {
  let summary = "The value of a size expression";
  let description = [{
    Folds to a constant when the size is fixed.

    ```mlir
    %n = alg.size ["-", "T", "S"]
    ```
  }];
  let arguments = (ins Alg_SizeExpr:$expr);
  let results = (outs I64:$result);
  let assemblyFormat = "custom<SizeExpr>($expr) attr-dict";
  let hasFolder = 1;
}

def Alg_ReadOp : Alg_Op<"read", [Pure,
    TypesMatchWith<"the result is the element, with integers widened to i64",
                   "tensor", "result", "::raddle::alg::getReadType($_self)">]> {
  let summary = "One element of a tensor";
  let description = [{
    Subscripts are any integers. Out of range, negative included, the result is
    0 and no memory is touched. Floats and i1 keep their type. Other integers
    are widened to i64: `ui8` and `ui4` with zeros, and signless types by their sign.

    ```mlir
    %x = alg.read %a[%i, %k] : tensor<?x128xbf16>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$tensor, Variadic<I64>:$subscripts);
  let results = (outs Alg_Scalar:$result);
  let assemblyFormat = "$tensor `[` $subscripts `]` attr-dict `:` type($tensor)";
  let hasVerifier = 1;
}

def Alg_ReduceOp : Alg_Op<"reduce", [Pure, AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<InferTypeOpInterface>]> {
  let summary = "A sum, an extreme or its position, over indices";
  let description = [{
    Folds `value` over every combination of `indices` at which `mask` holds, and
    binds those indices. A removed term never matters, even if it is NaN.

    | Kind | No terms | NaN |
    |---|---|---|
    | `sum` | 0 | spreads |
    | `max`, `min` | -inf, +inf (for i64, its limits) | is kept |
    | `argmax`, `argmin` | -1 | wins; the first index wins a tie |

    The arg kinds take one index and give an i64. On a sum of products,
    `operands` is the type that the factors may be rounded to; f32 forbids
    rounding. If that type is `inferred`, and not the user's, they must also be
    kept within its range. Directly inside an `alg.sweep` over the same index, the op covers
    the current block only.

    ```mlir
    %m = alg.reduce max %s over(%j) where %seen : f32
    ```
  }];
  let arguments = (ins Alg_ReduceKind:$kind, AnyTypeOf<[F32, F64, I64]>:$value,
                       Variadic<I64>:$indices, Optional<I1>:$mask,
                       OptionalAttr<TypeAttrOf<AnyFloat>>:$operand_type,
                       UnitAttr:$inferred);
  let results = (outs AnyTypeOf<[F32, F64, I64]>:$result);
  let builders = [
    OpBuilder<(ins "ReduceKind":$kind, "::mlir::Value":$value,
                   "::mlir::ValueRange":$indices,
                   CArg<"::mlir::Value", "{}">:$mask), [{
      build($_builder, $_state, kind, value, indices, mask, ::mlir::TypeAttr());
    }]>
  ];
  let assemblyFormat = [{
    $kind $value `over` `(` $indices `)` (`where` $mask^)?
    (`operands` $operand_type^)? attr-dict `:` type($value)
  }];
  let extraClassDeclaration = [{
    /// Whether the result is a position and not a value.
    bool isArg() {
      return getKind() == ReduceKind::ArgMax || getKind() == ReduceKind::ArgMin;
    }
  }];
  let hasVerifier = 1;
}

def Alg_TensorOp : Alg_Op<"tensor", [Pure]> {
  let summary = "Orders a value's free indices into a tensor";
  let description = [{
    The element at (`axes`) is `value`. Every free index of the value must be an
    axis, and the value repeats along any other. An i64 value is truncated to
    an integer element type; any other value has the element type already.

    ```mlir
    %c = alg.tensor %x axes(%i, %n) : bf16 -> tensor<?x?xbf16>
    ```
  }];
  let arguments = (ins Alg_Scalar:$value, Variadic<I64>:$axes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $value `axes` `(` $axes `)` attr-dict `:` type($value) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Alg_UpdateKind : I32EnumAttr<"UpdateKind", "a kind of update", [
    I32EnumAttrCase<"Set", 0, "set">,
    I32EnumAttrCase<"Add", 1, "add">,
    I32EnumAttrCase<"Max", 2, "max">,
    I32EnumAttrCase<"Min", 3, "min">]> {
  let cppNamespace = "::raddle::alg";
}

def Alg_UpdateOp : Alg_Op<"update", [Pure, AttrSizedOperandSegments,
    AllTypesMatch<["base", "result"]>]> {
  let summary = "A tensor with some elements changed";
  let description = [{
    Each combination of `indices` at which `mask` holds is a *writer*, which
    brings `value` to the element of `base` at `subscripts`. Out of range,
    negative included, it brings nothing. The indices must include all that are
    free in those operands.

    With `set`, the element is the value of its last writer, where the last index
    runs fastest. The value's type is that of a read. With `add`, `max` and `min`
    it is f32 or i64, as the elements are floats or not. The element and its
    writers are then reduced in that type, and converted once; an integer wraps
    to the element type before it is compared.

    `unique` promises that no element has two writers.

    ```mlir
    %new = alg.update set %k into %cache[%slot, %d] over(%t, %d) unique : bf16, tensor<?x128xbf16>
    ```
  }];
  let arguments = (ins Alg_UpdateKind:$kind, Alg_Scalar:$value, AnyRankedTensor:$base,
                       Variadic<I64>:$subscripts, Variadic<I64>:$indices,
                       Optional<I1>:$mask, UnitAttr:$unique);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $kind $value `into` $base `[` $subscripts `]` `over` `(` $indices `)`
    (`where` $mask^)? (`unique` $unique^)? attr-dict `:` type($value) `,` type($base)
  }];
  let hasVerifier = 1;
}

def Alg_EmptyOp : Alg_Op<"empty"> {
  let summary = "A tensor whose elements may be anything";
  let description = [{
    It can only be the base of an update, and saves filling what is never read.

    ```mlir
    %order = alg.empty ["T"] : tensor<?xi64>
    ```
  }];
  let arguments = (ins TypedArrayAttrBase<Alg_SizeExpr, "sizes">:$shape);
  let results = (outs Res<AnyRankedTensor, "", [MemAlloc]>:$result);
  let assemblyFormat = "$shape attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Alg_NthOp : Alg_Op<"nth", [Pure, DeclareOpInterfaceMethods<InferTypeOpInterface>]> {
  let summary = "The term that has some rank in a sorted order, or its position";
  let description = [{
    Sorts the `term`s at which `mask` holds along `index`, and binds that. A NaN
    is greater than any number, and equal terms keep their order. The result is
    the one at `rank`, or its `position`.

    Only the first `count` ranks exist. A missing term is the result of an empty
    `max` if the order is `descending`, and else of an empty `min`. Its position is -1.

    ```mlir
    %best = alg.nth %r of 8 descending position %score over(%e) : f32
    ```
  }];
  let arguments = (ins AnyTypeOf<[F32, I64]>:$term, I64:$index, I64:$rank,
                       Optional<I1>:$mask, Alg_SizeExpr:$count,
                       UnitAttr:$descending, UnitAttr:$position);
  let results = (outs AnyTypeOf<[F32, I64]>:$result);
  let assemblyFormat = [{
    $rank `of` custom<SizeExpr>($count) (`descending` $descending^)?
    (`position` $position^)? $term `over` `(` $index `)` (`where` $mask^)?
    attr-dict `:` type($term)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// The fused form
//===----------------------------------------------------------------------===//

def Alg_ContractOp : Alg_Op<"contract", [Pure, AllTypesMatch<["lhs", "rhs"]>,
    DeclareOpInterfaceMethods<InferTypeOpInterface>]> {
  let summary = "A sum of products that is a matrix product";
  let description = [{
    The sum of `lhs * rhs` over `index`, accumulated in f32. Bytes are signed unless
    marked, and their sum is an exact i64. Both factors depend on the index.
    Directly inside an `alg.sweep` over the same index, the op
    covers the current block only; there, a term that is not kept must be 0 in
    one factor, and a factor that is a plain read counts as 0 wherever no
    term of the tile keeps it.

    ```mlir
    %s = alg.contract %q, %k over(%d) : bf16
    ```
  }];
  defvar Factor = AnyTypeOf<[F16, BF16, F8E4M3FN, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ,
                             TF32, F32, I8]>;
  let arguments = (ins Factor:$lhs, Factor:$rhs, I64:$index,
                       UnitAttr:$lhs_unsigned, UnitAttr:$rhs_unsigned);
  let results = (outs AnyTypeOf<[F32, I64]>:$result);
  let assemblyFormat = "$lhs `,` $rhs `over` `(` $index `)` attr-dict `:` type($lhs)";
  let hasVerifier = 1;
}

def Alg_SweepOp : Alg_Op<"sweep", [RecursiveMemoryEffects,
    RecursivelySpeculatable, AttrSizedOperandSegments, SingleBlock,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "One pass over an index, a block at a time";
  let description = [{
    Cuts `index` into blocks of any size, which may overhang its end, and runs
    the body once for each. The states start as `inits`, the body yields their
    next values, and the results are their last. No state depends on the index.

    The body's first argument, `%kept`, is true where `mask` holds and the index
    is in range. The body removes the other terms with
    `arith.select %kept, x, identity`, unless they are the identity anyway
    because a read out of range gives 0. A block with nothing kept leaves the
    meaning of the states unchanged, so it may be skipped.

    ```mlir
    %total = alg.sweep over(%j) where %seen init(%zero) : f32 {
    ^bb0(%kept: i1, %old: f32):
      %x = alg.read %t[%i, %j] : tensor<?x?xf32>
      %term = arith.select %kept, %x, %zero : f32
      %part = alg.reduce sum %term over(%j) : f32
      %new = arith.addf %old, %part : f32
      alg.yield %new : f32
    }
    ```
  }];
  let arguments = (ins I64:$index, Optional<I1>:$mask,
                       Variadic<Alg_Scalar>:$inits);
  let results = (outs Variadic<Alg_Scalar>:$results);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [
    // Leaves a body with its arguments and no terminator. `mask` may be null.
    OpBuilder<(ins "::mlir::Value":$index, "::mlir::Value":$mask,
                   "::mlir::ValueRange":$inits)>
  ];
  let assemblyFormat = [{
    `over` `(` $index `)` (`where` $mask^)? `init` `(` $inits `)`
    `:` type($inits) `` custom<SameTypes>(ref(type($inits)), type($results))
    $region attr-dict
  }];
  let extraClassDeclaration = [{
    ::mlir::BlockArgument getKept() { return getBody()->getArgument(0); }
    ::mlir::Block::BlockArgListType getStates() {
      return getBody()->getArguments().drop_front();
    }
    /// The next value of each state.
    ::mlir::OperandRange getYielded() {
      return getBody()->getTerminator()->getOperands();
    }
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def Alg_BoundedOp : Alg_Op<"bounded", [Pure,
    AllTypesMatch<["value", "least", "greatest", "result"]>]> {
  let summary = "A value, with bounds that are cheaper to look up";
  let description = [{
    The result is `value`, which lies between `least` and `greatest`. Those are
    the same over long runs of an index, so a mask can be tested a run at a time.
    `value` may have bounds of its own, over shorter runs.

    ```mlir
    %label = alg.bounded %own by %least, %greatest : i64
    ```
  }];
  let arguments = (ins AnyTypeOf<[I1, I64]>:$value, AnyTypeOf<[I1, I64]>:$least,
                       AnyTypeOf<[I1, I64]>:$greatest);
  let results = (outs AnyTypeOf<[I1, I64]>:$result);
  let assemblyFormat = "$value `by` $least `,` $greatest attr-dict `:` type($value)";
}

def Alg_ReorderedOp : Alg_Op<"reordered", [Pure, AttrSizedOperandSegments]> {
  let summary = "A sum of products in another order, with the order that was written";
  let description = [{
    Over the reals, `fast` is the sum over `indices` of the product of `factors`.
    `order` is that product as it was written: the number of a factor, or a pair
    of orders. It becomes an `alg.redo` with that `scale` and `condition`. Until
    then it is no reduction, so no pass plans for the written form.

    ```mlir
    %y = alg.reordered %fast scale %s if %large of(%a, %b, %c) over(%k, %r) {order = [[0, 1], 2]}
    ```
  }];
  let arguments = (ins F32:$fast, F32:$scale, I1:$condition, Variadic<F32>:$factors,
                       Variadic<I64>:$indices, ArrayAttr:$order);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    $fast `scale` $scale `if` $condition
    `of` `(` $factors `)` `over` `(` $indices `)` attr-dict
  }];
  let hasVerifier = 1;
}

def Alg_RedoOp : Alg_Op<"redo", [Pure, AttrSizedOperandSegments,
    AllTypesMatch<["fast", "written", "result"]>]> {
  let summary = "A refactored value, or the written one where that has failed";
  let description = [{
    `fast` and `written` are equal over the reals. The result may be either,
    but must be `written` where `fast` is suspect, and `written` is computed only
    near such places. `fast` is suspect:

    - if it is a float that is not finite, unless it equals `empty` or the op
      `trusts_nan`;
    - if it is a sum times a `scale` above 2^24, and the sum is under 2^-100,
      since terms may have underflowed;
    - where `condition` holds.

    One that is `tentative` is dropped unless `fast` does get refactored.

    ```mlir
    %o = alg.redo %fast as %written scale %inverse : f32
    ```
  }];
  let arguments = (ins Alg_Scalar:$fast, Alg_Scalar:$written,
                       Optional<F32>:$scale, Optional<I1>:$condition,
                       OptionalAttr<F32Attr>:$empty, UnitAttr:$tentative,
                       UnitAttr:$trusts_nan);
  let results = (outs Alg_Scalar:$result);
  let assemblyFormat = [{
    $fast `as` $written (`scale` $scale^)? (`if` $condition^)? attr-dict
    `:` type($fast)
  }];
}

def Alg_YieldOp : Alg_Op<"yield", [Pure, Terminator, HasParent<"SweepOp">]> {
  let summary = "Gives a sweep's states their next values";
  let arguments = (ins Variadic<Alg_Scalar>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

include "Alg/Recurrences.td"

#endif // RADDLE_ALG_OPS
