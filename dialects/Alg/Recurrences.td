//===- Recurrences.td - Scans and their fused form --------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_ALG_RECURRENCES
#define RADDLE_ALG_RECURRENCES

//===----------------------------------------------------------------------===//
// The notation
//===----------------------------------------------------------------------===//

def Alg_StateTensor : RankedTensorOf<[F32, I64]>;

def Alg_StateOp : Alg_Op<"state"> {
  let summary = "The unknown of a scan: its state before each step";
  let description = [{
    The first axis is the scanned one, and can be read only at the step's own
    position. One `alg.scan` binds it, as a reduction binds an index.

    ```mlir
    %s = alg.state ["T", 128] : tensor<?x128xf32>
    ```
  }];
  let arguments = (ins TypedArrayAttrBase<Alg_SizeExpr, "sizes">:$shape);
  let results = (outs Res<Alg_StateTensor, "", [MemAlloc]>:$result);
  let assemblyFormat = "$shape attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Alg_ScanOp : Alg_Op<"scan", [Pure, SameVariadicOperandSize, SameVariadicResultSize,
    DeclareOpInterfaceMethods<InferTypeOpInterface>]> {
  let summary = "Runs a step at each position of an index in turn";
  let description = [{
    Each of `states` starts as its tensor of `inits`. Its `alg.tensor` of `nexts`
    says what it is after a step, and has the scanned index as its first axis.
    The results are each state `before` every step, `after` every step, and
    at the end.

    ```mlir
    %old = alg.read %s[%t, %d] : tensor<?x128xf32>
    %new = arith.addf %old, %x : f32
    %next = alg.tensor %new axes(%t, %d) : f32 -> tensor<?x128xf32>
    %before, %after, %final = alg.scan(%s) from(%zeros : tensor<128xf32>) to(%next) : tensor<?x128xf32>
    ```
  }];
  let arguments = (ins Variadic<Alg_StateTensor>:$states, Variadic<Alg_StateTensor>:$inits,
                       Variadic<Alg_StateTensor>:$nexts, UnitAttr:$reverse);
  let results = (outs Variadic<Alg_StateTensor>:$before, Variadic<Alg_StateTensor>:$after,
                      Variadic<Alg_StateTensor>:$final);
  let assemblyFormat = [{
    `(` $states `)` (`reverse` $reverse^)? `from` `(` $inits `:` type($inits) `)`
    `to` `(` $nexts `)` attr-dict `:` type($states)
    `` custom<SameTypes>(ref(type($states)), type($nexts))
  }];
  let extraClassDeclaration = [{
    TensorOp getNext(size_t state);
    ::mlir::Value getIndex();
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// The fused form
//===----------------------------------------------------------------------===//

def Alg_Number : AnyTypeOf<[F32, I64]>;

def Alg_CarriedOp : Alg_Op<"carried", [Pure]> {
  let summary = "A state that stays in registers, before the step at `index`";
  let description = [{
    ```mlir
    %old = alg.carried 0 at %t axes(%e, %d) : f32
    ```
  }];
  let arguments = (ins I64Attr:$number, I64:$index, Variadic<I64>:$axes);
  let results = (outs Alg_Number:$result);
  let assemblyFormat = "$number `at` $index `axes` `(` $axes `)` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Alg_StepsOp : Alg_Op<"steps", [MemoryEffects<[MemWrite]>, AttrSizedOperandSegments]> {
  let summary = "The loop of a stage that carries states";
  let description = [{
    Takes the positions of `index` in order, and gives the last values of the
    `alg.carried` ops in `states`. Each step writes its part of the results that
    depend on the index. A step at which `needed` is false may be left out.
    If it `may_overrun`, a step past the end changes and stores nothing.
    With no states, a whole index gives the rows of its tiles.

    ```mlir
    %final = alg.steps over(%t) carry(%old) from(%zero) to(%new) : f32
    ```
  }];
  let arguments = (ins I64:$index, Optional<I1>:$needed, Variadic<Alg_Number>:$states,
                       Variadic<Alg_Number>:$inits, Variadic<Alg_Number>:$nexts,
                       UnitAttr:$reverse, UnitAttr:$may_overrun);
  let results = (outs Variadic<Alg_Number>:$results);
  let assemblyFormat = [{
    `over` `(` $index `)` (`reverse` $reverse^)? (`where` $needed^)?
    `carry` `(` $states `)` `from` `(` $inits `)` `to` `(` $nexts `)` attr-dict
    (`:` type($states)^)? `` custom<SameTypes>(ref(type($states)), type($inits))
    `` custom<SameTypes>(ref(type($states)), type($nexts))
    `` custom<SameTypes>(ref(type($states)), type($results))
  }];
  let hasVerifier = 1;
}

def Alg_RenameOp : Alg_Op<"rename", [Pure, SameVariadicOperandSize,
    AllTypesMatch<["value", "result"]>]> {
  let summary = "A value at other indices, without computing it again";
  let description = [{
    If it takes a whole matrix to other indices, the first of `from` is its rows.

    ```mlir
    %same = alg.rename %x from(%t, %s) to(%r, %s) : f32
    ```
  }];
  let arguments = (ins Alg_Scalar:$value, Variadic<I64>:$from, Variadic<I64>:$to);
  let results = (outs Alg_Scalar:$result);
  let assemblyFormat = "$value `from` `(` $from `)` `to` `(` $to `)` attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Alg_PrefixOp : Alg_Op<"prefix", [Pure, AttrSizedOperandSegments,
    AllTypesMatch<["init", "before", "after", "last"]>]> {
  let summary = "A first-order recurrence along an index that one tile spans";
  let description = [{
    With `sum`, each step takes x to `x * scale + term`; with `max` or `min`, to
    that extreme of `x + scale` and `term`. Steps may be composed in any grouping.

    ```mlir
    %before, %after, %last = alg.prefix sum from %one scale %decay : f32 over(%u) : f32
    ```
  }];
  let arguments = (ins Alg_ReduceKind:$kind, Alg_Number:$init, Optional<Alg_Number>:$scale,
                       Optional<Alg_Number>:$term, I64:$index, UnitAttr:$reverse);
  let results = (outs Alg_Number:$before, Alg_Number:$after, Alg_Number:$last);
  let assemblyFormat = [{
    $kind `from` $init (`scale` $scale^ `:` type($scale))? (`term` $term^ `:` type($term))?
    `over` `(` $index `)` (`reverse` $reverse^)? attr-dict `:` type($init)
  }];
  let hasVerifier = 1;
}

def Alg_RewriteOp : Alg_Op<"rewrite", [MemoryEffects<[MemWrite]>, SameVariadicOperandSize]> {
  let summary = "Stores results again, from a second `alg.steps`, where the first has failed";
  let description = [{
    Rows in which `suspect` is not finite take `written` in place of `fast`.

    ```mlir
    alg.rewrite(%chunked) as(%serial) if %final : tensor<?x128xbf16>
    ```
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$fast, Variadic<AnyRankedTensor>:$written,
                       F32:$suspect);
  let assemblyFormat = [{
    `(` $fast `)` `as` `(` $written `)` `if` $suspect attr-dict `:` type($fast)
    `` custom<SameTypes>(ref(type($fast)), type($written))
  }];
}

#endif // RADDLE_ALG_RECURRENCES
