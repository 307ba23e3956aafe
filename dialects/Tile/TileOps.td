//===- TileOps.td - The operations of the tile dialect -----*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_TILEOPS_TD
#define RADDLE_TILE_TILEOPS_TD

include "Tile/TileBase.td"
include "mlir/IR/RegionKindInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

defvar Tile_Dim = ConfinedAttr<Tile_Int, [IntMinValue<0>, IntMaxValue<1>]>;

//===----------------------------------------------------------------------===//
// Structure
//===----------------------------------------------------------------------===//

def Tile_KernelOp : Tile_Op<"kernel",
    [IsolatedFromAbove, NoTerminator, NoRegionArguments, SingleBlock, Symbol,
     DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The program of each block of a grid";
  let description = [{
    `blocks` is a host expression, and `requirements` lists conditions for the
    launch to check. A function's `fallback` kernel is launched when its other
    one cannot be. A block's rows are cut into sub-tiles, each of which one role
    of `warps` warps computes.

    So many `residents` share a multiprocessor's registers and shared memory.
    A `persistent` kernel is launched with no more blocks than can be resident,
    and loops over the numbers that `blocks` counts. Blocks start
    in groups of `cluster`, and two that are `paired` multiply as one. A later
    `variant` serves sizes that earlier ones decline.

    A kernel starts as a `plan` with no body, made for the `typical` sizes.
    Until scheduling, a function may have several kernels. They are alternatives,
    best first: one is predicted to take `cycles`, in which a multiprocessor
    makes each loop's `trips` at `intervals` that the scheduler may fail to reach.
    They are compared by their cycles times their `risk`.
    Scheduling keeps one, and gives each role's `registers`, of which it leaves
    `spare_registers` more unused than the machine model asks.

    ```mlir
    tile.kernel @scale_0 for @scale blocks ["ceildiv", "M", 64] { ... }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, FlatSymbolRefAttr:$function,
                       AnyAttr:$blocks,
                       DefaultValuedStrAttr<StrAttr, "sm_90a">:$target,
                       UnitAttr:$fallback,
                       UnitAttr:$persistent, UnitAttr:$paired,
                       DefaultValuedAttr<ConfinedAttr<Tile_Int, [IntPositive, IntMaxValue<8>]>, "1">:$cluster,
                       DefaultValuedAttr<ConfinedAttr<Tile_Int, [IntPositive, IntMaxValue<2>]>, "1">:$residents,
                       DefaultValuedAttr<Tile_Int, "0">:$variant,
                       DefaultValuedAttr<Tile_Int, "4">:$warps,
                       DefaultValuedAttr<Tile_Int, "0">:$spare_registers,
                       OptionalAttr<Tile_PlanAttr>:$plan,
                       OptionalAttr<DictionaryAttr>:$typical,
                       OptionalAttr<ArrayAttr>:$requirements,
                       OptionalAttr<F64Attr>:$cycles,
                       OptionalAttr<F64Attr>:$risk,
                       OptionalAttr<DenseF64ArrayAttr>:$trips,
                       OptionalAttr<DenseF64ArrayAttr>:$intervals,
                       OptionalAttr<DenseI64ArrayAttr>:$registers,
                       OptionalAttr<DictionaryAttr>:$report);
  let builders = [
    OpBuilder<(ins "::llvm::StringRef":$name, "::llvm::StringRef":$function), [{
      Properties &own = $_state.getOrAddProperties<Properties>();
      own.sym_name = $_builder.getStringAttr(name);
      own.function = ::mlir::FlatSymbolRefAttr::get($_builder.getContext(), function);
      own.blocks = $_builder.getI64IntegerAttr(1);
      $_state.addRegion()->emplaceBlock();
    }]>
  ];
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $sym_name `for` $function `blocks` $blocks attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    const Architecture &getArchitecture();
    /// Whether the warps of a role must meet where the other roles cannot.
    bool needsOneRole();
    bool hasProducts();
    /// The pipelined loops, in order.
    ::llvm::SmallVector<LoopOp, 2> getLoops();
    int64_t getNumSubtiles();
    /// The operations of one kind, at any depth, in order.
    template <typename Op> ::llvm::SmallVector<Op> collect() {
      ::llvm::SmallVector<Op> found;
      walk([&](Op op) { found.push_back(op); });
      return found;
    }
    /// Adds a host expression for the launch to check.
    void require(::mlir::Attribute condition, const ::llvm::Twine &message);
    void addToReport(::llvm::StringRef key, ::mlir::Attribute value);
  }];
  let hasVerifier = 1;
}

def Tile_LoopOp : Tile_Op<"loop",
    [RecursiveMemoryEffects, SingleBlock,
     RangedTypesMatchWith<"the results have the states' types", "inits",
                          "results", "::llvm::make_range($_self.begin(), $_self.end())">]> {
  let summary = "A loop to pipeline";
  let description = [{
    Runs the body, whose arguments are the trip's number and the states, `trips`
    times. Further trips would change nothing, so a pipeline may add them to
    fill its prologue. On the *interior* trips, from `interior_begin` up to
    `interior_end`, the condition of every `tile.mask` is true throughout.

    Each sub-tile has as many states as the others, next to each other. All trips
    together cover no more positions than the host expression `extent`.
    Scheduling sets `ii`, the cycles from one trip's start to the next. Where
    only the whole block can meet, it adds the times of those `barriers`. The
    loop may be inside `scf.for` loops, which all roles then run, but not inside
    another of its kind.

    ```mlir
    %sum = tile.loop %n interior %lo to %hi init(%zero : !acc) {
    ^bb0(%trip: i32, %old: !acc):
      ...
      tile.yield %new : !acc
    }
    ```
  }];
  let arguments = (ins I32:$trips, I32:$interior_begin, I32:$interior_end,
                       Variadic<Tile_Value>:$inits, OptionalAttr<AnyAttr>:$extent,
                       OptionalAttr<ConfinedAttr<Tile_Int, [IntPositive]>>:$ii,
                       OptionalAttr<DenseI64ArrayAttr>:$barriers);
  let results = (outs Variadic<Tile_Value>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $trips `interior` $interior_begin `to` $interior_end
    (`init` `(` $inits^ `:` type($inits) `)`)? attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    ::mlir::BlockArgument getTrip() { return getBody()->getArgument(0); }
    ::mlir::Block::BlockArgListType getStates() {
      return getBody()->getArguments().drop_front();
    }
    ::mlir::OperandRange getYielded() {
      return getBody()->getTerminator()->getOperands();
    }
    /// For a state, the value that it holds from the trip before; else `value`.
    ::mlir::Value getVariable(::mlir::Value value);
    /// Whether the body is all steps, and each state has a result of its own.
    ::mlir::LogicalResult verifySteps();
  }];
  let hasRegionVerifier = 1;
}

def Tile_StepOp : Tile_Op<"step", [RecursiveMemoryEffects, SingleBlock,
                                   NoRegionArguments, HasParent<"LoopOp">]> {
  let summary = "Operations that are scheduled as one";
  let description = [{
    A step holds loads or tables that share a ring, a transposition, one product,
    a deposit, arithmetic, or a store that adds. Those that work on registers
    belong to a `subtile`.

    Scheduling sets `role`, and `start` in cycles for trip 0. It adds the time
    at which a step that runs on is waited for, `retire`, and a ring's `depth`.
    A ring in tensor memory may lie `over` that of the earlier step with this label.

    ```mlir
    %s = tile.step "product0.1" -> !acc attributes {subtile = 1} { ... }
    ```
  }];
  let arguments = (ins StrAttr:$label, OptionalAttr<Tile_Int>:$subtile,
                       OptionalAttr<Tile_Int>:$role, OptionalAttr<Tile_Int>:$start,
                       OptionalAttr<Tile_Int>:$retire,
                       OptionalAttr<ConfinedAttr<Tile_Int, [IntPositive]>>:$depth,
                       OptionalAttr<StrAttr>:$over);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      "$label (`->` type($results)^)? attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    bool fillsRing() {
      return getNumResults() > 0 && ::llvm::isa<SharedType>(getResult(0).getType());
    }
    /// Whether it fills a ring from memory, which any role can do.
    bool isLoad();
    /// The step's product into registers, or null.
    ProductOp getProduct();
    /// The step's product into tensor memory, or null.
    MultiplyOp getMultiply();
    /// The step whose ring this one's lies over, or null.
    StepOp getUnderlying();
    /// Whether its role must wait for it later: a product that runs on, or
    /// loads that the role's own threads make.
    bool isAwaited();
    /// Whether it is a product that only ever adds to its own last result, and
    /// so can be issued again without a wait.
    bool isChained();
    /// The values that it takes from outside.
    ::llvm::SetVector<::mlir::Value> getInputs();
    /// The steps whose rings it reads.
    ::llvm::SetVector<StepOp> getSources();
    /// Whether it has all the attributes that scheduling sets.
    ::mlir::LogicalResult verifyScheduled();
  }];
  let hasRegionVerifier = 1;
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a region with its values";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

//===----------------------------------------------------------------------===//
// Launch values
//===----------------------------------------------------------------------===//

def Tile_BlockOp : Tile_Op<"block", [Pure]> {
  let summary = "The block's number in the grid";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_RankOp : Tile_Op<"rank", [Pure]> {
  let summary = "The block's place in its cluster";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_GridOp : Tile_Op<"grid", [Pure]> {
  let summary = "The number of blocks that were launched";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_WarpOp : Tile_Op<"warp", [Pure]> {
  let summary = "The warp's number in its warpgroup";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_PerLaneOp : Tile_Op<"per_lane", [Pure]> {
  let summary = "A scalar that the assembler is to keep in each lane's registers";
  let description = [{
    ptxas has few registers for what a warp's lanes share. If seldom-run code
    exhausts them, it is the main loop that loses its own.
  }];
  let arguments = (ins I64:$value);
  let results = (outs I64:$result);
  let assemblyFormat = "$value attr-dict";
}

def Tile_ParameterOp : Tile_Op<"parameter", [Pure]> {
  let summary = "A value that the host computes from sizes and strides";
  let description = [{
    ```mlir
    %stride = tile.parameter ["stride", 3, 0]
    ```
  }];
  let arguments = (ins AnyAttr:$expr);
  let results = (outs I64:$result);
  let assemblyFormat = "$expr attr-dict";
}

def Tile_ScalarOp : Tile_Op<"scalar", [Pure]> {
  let summary = "A scalar argument of the function";
  let arguments = (ins Tile_Int:$argument);
  let results = (outs Tile_Scalar:$result);
  let assemblyFormat = "$argument attr-dict `:` type($result)";
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "Each element's row (`dim` 0) or column (`dim` 1) in its tile";
  let arguments = (ins Tile_Dim:$dim);
  let results = (outs Tile_ValueOf<I64>:$result);
  let assemblyFormat = "$dim attr-dict `:` type($result)";
}

def Tile_BroadcastOp : Tile_Op<"broadcast",
                               [Pure, SameOperandsAndResultElementType]> {
  let summary = "Repeats a scalar, a row or a column";
  let description = [{ No data moves between threads. }];
  let arguments = (ins Tile_Value:$source);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_PermuteOp : Tile_Op<"permute", [Pure, SameOperandsAndResultType]> {
  let summary = "Reorders the elements that each thread holds";
  let description = [{
    Element n is the one that `from` names, or 0 for -1. The elements of each
    source are numbered on from those of the last.
  }];
  let arguments = (ins Variadic<Tile_Registers>:$sources, DenseI64ArrayAttr:$from);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = "$sources `from` $from attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_SpreadOp : Tile_Op<"spread", [SameOperandsAndResultElementType]> {
  let summary = "Takes a row that each warp holds once to a row or a column of another layout";
  let description = [{
    Of the source, lane n holds column n of each run of as many columns as there
    are lanes. Equal ops are not merged, since the result is far larger than that.
  }];
  let arguments = (ins Tile_Registers:$source);
  let results = (outs Res<Tile_Registers, "", [MemAlloc]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let extraClassDeclaration = [{
    /// Whether some thread fills that register from that of the source.
    bool mayTake(int64_t reg, int64_t source);
  }];
  let hasVerifier = 1;
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Combines the columns of each row";
  let description = [{
    The result's layout says how far: to one partial result for each lane that
    shares the row, or to one value, which is a scalar if there is one row.
  }];
  let arguments = (ins Tile_Combiner:$kind, Tile_Registers:$source);
  let results = (outs Tile_Value:$result);
  let assemblyFormat =
      "$kind $source attr-dict `:` type($source) `->` type($result)";
  let extraClassDeclaration = [{
    RegisterLayout getResultLayout();
  }];
  let hasVerifier = 1;
}

def Tile_PrefixOp : Tile_Op<"prefix", [Pure, AttrSizedOperandSegments,
    AllTypesMatch<["before", "after"]>, AllTypesMatch<["init", "last"]>]> {
  let summary = "Runs a first-order recurrence along each row";
  let description = [{
    The steps are those of `alg.prefix`. Each thread composes the steps of its
    runs of columns, and butterflies join the threads of a row.
  }];
  let arguments = (ins Tile_Combiner:$kind, Tile_Value:$init, Optional<Tile_Registers>:$scale,
                       Optional<Tile_Registers>:$term, UnitAttr:$reverse);
  let results = (outs Tile_Registers:$before, Tile_Registers:$after, Tile_Value:$last);
  let assemblyFormat = [{
    $kind `from` $init (`scale` $scale^ `:` type($scale))? (`term` $term^ `:` type($term))?
    attr-dict `:` type($init) `->` type($after)
  }];
  let hasVerifier = 1;
}

def Tile_PatternOp : Tile_Op<"pattern", [Pure]> {
  let summary = "Flags that are known when compiling";
  let description = [{
    Each of `rows` has a bit for each column. A register that is the same in all
    threads is a constant, and so needs no select.
  }];
  let arguments = (ins DenseI64ArrayAttr:$rows);
  let results = (outs Tile_ValueOf<I1>:$result);
  let assemblyFormat = "$rows attr-dict `:` type($result)";
  let extraClassDeclaration = [{
    /// For each warp, the lanes in which that register is true.
    ::llvm::SmallVector<uint64_t> findLanes(int64_t reg);
    /// Nothing if it differs among threads.
    std::optional<bool> getConstant(int64_t reg);
  }];
  let hasVerifier = 1;
}

def Tile_ColumnsOp : Tile_Op<"columns", [Pure]> {
  let summary = "Whether each element's column is in a range";
  let description = [{
    True from `begin`, if given, up to `end`; each is a scalar or one value per
    row. Each bound costs one comparison with a constant per element. With a
    `period`, a power of two, the columns count from 0 again after so many.

    ```mlir
    %kept = tile.columns from %begin : i32 to %end : !limits -> !flags
    ```
  }];
  let arguments = (ins Optional<Tile_ValueOf<I32>>:$begin, Tile_ValueOf<I32>:$end,
                       OptionalAttr<Tile_Int>:$period);
  let extraClassDeclaration = [{
    static constexpr int64_t longestPeriod = 64;
    /// Whether all rows have the same range, which starts at 0.
    bool isPrefix() { return !getBegin() && !getPeriod() && getEnd().getType().isInteger(); }
  }];
  let results = (outs Tile_ValueOf<I1>:$result);
  let assemblyFormat = [{
    (`from` $begin^ `:` type($begin))? `to` $end attr-dict `:` type($end)
    `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_MaskOp : Tile_Op<"mask", [Pure, SameOperandsAndResultShape,
    AllTypesMatch<["value", "otherwise", "result"]>]> {
  let summary = "A select that takes `value` on all interior trips";
  let arguments = (ins Tile_ValueOf<I1>:$condition, Tile_Registers:$value,
                       Tile_Registers:$otherwise);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = [{
    $condition `,` $value `,` $otherwise attr-dict `:` type($condition) `,`
    type($value)
  }];
}

def Tile_RescaleOp : Tile_Op<"rescale", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "Multiplies each row by a factor that is nearly always 1";
  let description = [{ A warp whose factors are all 1 skips the work. }];
  let arguments = (ins Tile_ValueOf<F32>:$value, Tile_ValueOf<F32>:$factor);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat =
      "$value `by` $factor attr-dict `:` type($value) `,` type($factor)";
  let hasVerifier = 1;
}

def Tile_IfAnyOp : Tile_Op<"if_any", [RecursiveMemoryEffects, SingleBlock,
                                      NoRegionArguments, AttrSizedOperandSegments]> {
  let summary = "Runs its region in the warps that hold a true flag";
  let description = [{
    A flag that is a float is true if it is not finite, and may be if it is vast.
    Of flags with rows, only those `among` the given ones count. A warp that has
    a true flag gives what the region yields, and any other gives `otherwise`.
    The region is taken to run seldom, so it costs nothing in predictions. A
    store in it comes after all of the warp's earlier ones, and if the warps
    `meet`, after those of the whole role.

    ```mlir
    %o = tile.if_any %fast : !acc among %rows : !valid else %fast : !acc -> !acc { ... }
    ```
  }];
  let arguments = (ins Variadic<AnyTypeOf<[Tile_ValueOf<I1>, Tile_ValueOf<F32>]>>:$flags,
                       Tile_ValueOf<I1>:$among, Optional<Tile_Value>:$otherwise,
                       UnitAttr:$meet);
  let results = (outs Optional<Tile_Value>:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $flags `:` type($flags) `among` $among `:` type($among)
    (`else` $otherwise^ `:` type($otherwise) `->` type($result))?
    attr-dict-with-keyword $region
  }];
  let hasRegionVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Memory and products
//===----------------------------------------------------------------------===//

def Tile_LoadOp : Tile_Op<"load", [Pure, AttrSizedOperandSegments]> {
  let summary = "Copies a box of a tensor to shared memory";
  let description = [{
    The box starts at `origin`. Its rows run along axis `row_axis` and its
    columns along the last axis. A copy engine can take every `row_step`th row.
    Elements out of range are 0. A tile of tf32
    comes from f32, and is rounded if the target's copy can do that.

    With a `boxes` region in place of an origin, the tile is a stack of boxes of
    `box_rows` rows, and the region maps a box's first row to its origin. Outside
    the pipelined loop, `depth` is the number of slots in the load's ring.
    All blocks of a cluster make the same `multicast` load, and each fetches a
    share of its rows for all.

    A product multiplies removed terms by 0, which does not remove an infinity or
    a NaN. So if `suspect` is true, such an element becomes 0 unless the region,
    given its row and column in the tile, yields that some term keeps it.

    Where threads copy the tile, they check its positions against `sizes`. Only
    with `may_underrun` can one be negative along the rows or the columns, and
    an `interior` load is in range along its `swept_axis`. They can store it
    `transposed`, and then also `interleaved` for a left factor that is laid out
    as an accumulator.

    ```mlir
    %k = tile.load 1[%head, %first, %zero] rows 1 : !tile.shared<128, 64, bf16>
    ```
  }];
  let arguments = (ins Tile_Int:$tensor, Variadic<I32>:$origin, Tile_Int:$row_axis,
                       Optional<I1>:$suspect, OptionalAttr<Tile_Int>:$box_rows,
                       DefaultValuedAttr<ConfinedAttr<Tile_Int, [IntPositive]>, "1">:$depth,
                       UnitAttr:$multicast, OptionalAttr<ArrayAttr>:$sizes,
                       UnitAttr:$may_underrun, OptionalAttr<Tile_Int>:$swept_axis,
                       UnitAttr:$interior, UnitAttr:$transposed, UnitAttr:$interleaved,
                       DefaultValuedAttr<ConfinedAttr<Tile_Int, [IntPositive]>, "1">:$row_step);
  let results = (outs Tile_SharedType:$result);
  let regions = (region MaxSizedRegion<1>:$boxes, MaxSizedRegion<1>:$kept);
  let assemblyFormat = [{
    $tensor `[` $origin `]` `rows` $row_axis (`boxes` $box_rows^ $boxes)?
    (`scrub` $suspect^ $kept)? attr-dict `:` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    /// The origin of the tile, or of each box.
    ::mlir::OperandRange getBoxOrigin() {
      return getBoxes().empty() ? getOrigin()
                                : getBoxes().front().back().getOperands();
    }
    /// Whether threads hold the tile in registers on its way.
    bool passesThroughRegisters();
    /// The blocks that share the load.
    int64_t getSharers();
    int64_t getBoxHeight() {
      return getBoxRows().value_or(getType().getRows() / getSharers());
    }
  }];
  let hasRegionVerifier = 1;
}

def Tile_TransposeOp : Tile_Op<"transpose", [Pure]> {
  let summary = "Copies a tile so that its rows become columns";
  let description = [{
    It is scheduled like a load, and fills a ring of its own. If `interleaved`,
    each 16 columns of bytes hold the rows 0 1 8 9, 2 3 10 11, and so on, and each
    8 columns of words the rows 0 2 4 6, 1 3 5 7.
  }];
  let arguments = (ins Tile_SharedType:$source, UnitAttr:$interleaved);
  let results = (outs Tile_SharedType:$result);
  let assemblyFormat = [{
    $source attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_TabulateOp : Tile_Op<"tabulate", [Pure, SingleBlock]> {
  let summary = "Computes an f32 for each column, into shared memory";
  let description = [{
    The region maps a column, an i32, to its value, and may be run for a few
    columns past the last. It is scheduled like a load, and one warp makes it.
  }];
  let results = (outs Tile_SharedType:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$region attr-dict `:` qualified(type($result))";
  let hasRegionVerifier = 1;
}

def Tile_DepositOp : Tile_Op<"deposit", [Pure, SameVariadicOperandSize]> {
  let summary = "Hands a sub-tile's registers to the tensor cores";
  let description = [{
    Its columns are cut into equal `parts`. The role that has the registers
    writes them to a ring of their own.

    In tensor memory it can also rescale, as `tile.rescale` does, the
    `accumulator` that its product adds to, on every `trip` but 0. Its ring then
    has one slot, which is empty only while no product is adding.
  }];
  let arguments = (ins Tile_Registers:$source, Optional<Tile_SharedType>:$accumulator,
                       Optional<Tile_Registers>:$factor, Optional<I32>:$trip,
                       Tile_Int:$subtile);
  let results = (outs Variadic<Tile_SharedType>:$parts);
  let builders = [
    OpBuilder<(ins "::mlir::TypeRange":$parts, "::mlir::Value":$source, "int64_t":$subtile), [{
      build($_builder, $_state, parts, source, nullptr, nullptr, nullptr, subtile);
    }]>
  ];
  let assemblyFormat = [{
    $source (`rescaling` $accumulator^ `:` qualified(type($accumulator))
    `by` $factor `:` type($factor) `on` $trip)? attr-dict `:` type($source) `->`
    qualified(type($parts))
  }];
  let hasVerifier = 1;
}

def Tile_LookUpOp : Tile_Op<"look_up", [Pure]> {
  let summary = "Gives each thread the entries of a table for its columns";
  let description = [{
    If the result has several rows, the table has an entry for each diagonal, from
    the top right corner on. The result's rows are those from `first_row` on.
  }];
  let arguments = (ins Tile_SharedType:$table,
                       DefaultValuedAttr<Tile_Int, "0">:$first_row);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = "$table attr-dict `:` qualified(type($table)) `->` type($result)";
  let extraClassDeclaration = [{
    bool takesDiagonals();
    /// The entries that differ among a thread's elements.
    int64_t countEntries();
  }];
  let hasVerifier = 1;
}

def Tile_ReadOp : Tile_Op<"read", [Pure]> {
  let summary = "Moves the rows from `first_row` on into registers";
  let description = [{ A `transposed` source holds those rows as its columns, and has 16 bits. }];
  let arguments = (ins Tile_SharedType:$source,
                       DefaultValuedAttr<Tile_Int, "0">:$first_row,
                       UnitAttr:$transposed);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat =
      "$source attr-dict `:` qualified(type($source)) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_UnpackOp : Tile_Op<"unpack", [Pure, AttrSizedOperandSegments]> {
  let summary = "Decodes the rows from `first_row` on into 16-bit floats";
  let description = [{
    Each element is `(levels[code] - offset) * scale + addend`. A code has 4 or 8
    bits. It lies `first_bit` into the source, and further by one of `down` for
    each bit of its row and one of `across` for each bit of its column. The other
    operands hold an f32 for each row and each of some equal runs of columns. The
    arithmetic is in f32, or if `narrow` in the type of the result.

    With a `table`, the levels are 0 to 15, and each stands for the f32 that its
    lane has there. The other 16 lanes have the same.
  }];
  let arguments = (ins Tile_SharedType:$source, Optional<Tile_Registers>:$offset,
                       Optional<Tile_Registers>:$scale, Optional<Tile_Registers>:$addend,
                       Optional<Tile_Registers>:$table,
                       DenseF32ArrayAttr:$levels, DenseI64ArrayAttr:$down,
                       DenseI64ArrayAttr:$across, DefaultValuedAttr<Tile_Int, "0">:$first_bit,
                       DefaultValuedAttr<Tile_Int, "0">:$first_row, UnitAttr:$narrow);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat = [{
    $source (`minus` $offset^ `:` type($offset))? (`times` $scale^ `:` type($scale))?
    (`plus` $addend^ `:` type($addend))? (`table` $table^ `:` type($table))? attr-dict
    `from` qualified(type($source)) `->` type($result)
  }];
  let extraClassDeclaration = [{
    Decoder getDecoder();
    /// The offset, the scale and the addend, as far as it has them.
    ::mlir::OperandRange getRuns() {
      return getOperands().drop_front().drop_back(getTable() ? 1 : 0);
    }
  }];
  let hasVerifier = 1;
}

def Tile_ProductOp : Tile_ProductBase<Tile_Dialect, "product", [Pure]> {
  let summary = "A matrix product into registers";
  let description = [{
    `lhs` (M x K) times `rhs` (K x N), plus the accumulator. A transposed
    operand is stored the other way round. Of an `lhs` in shared memory, the
    rows from `first_row` on are used. An `rhs` in registers, in any layout, goes
    through the shared-memory buffer numbered `staging`. The target's atom for
    the factors' type says how they may lie. An `interleaved` right factor has its
    terms in the order in which an accumulator holds the left one's. Bytes sum to
    an i32, and all else to an f32.

    ```mlir
    %s = tile.product %q, %k {rhs_transposed}
        : !tile.shared<64, 64, bf16>, !tile.shared<128, 64, bf16> -> !acc
    ```
  }];
}

def Tile_AccumulatorOp : Tile_Op<"accumulator"> {
  let summary = "A sum that the pipelined loop keeps in tensor memory";
  let description = [{
    It comes just before the loop, and its sub-tile reads it after the loop. With
    a `depth` of 2, that overlaps the loop's next run.
  }];
  let arguments = (ins Tile_Int:$subtile, ConfinedAttr<Tile_Int, [IntPositive]>:$depth);
  let results = (outs Tile_SharedType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_MultiplyOp : Tile_Op<"multiply", [SameVariadicOperandSize]> {
  let summary = "A matrix product into tensor memory";
  let description = [{
    The factors are as for `tile.product`, and the left one may be in tensor
    memory. One thread starts it, so any role can. It gives a new tile, or adds
    to an `accumulator`, which it overwrites if `trip` is 0. In a paired kernel,
    each block has half of the right factor's columns.

    ```mlir
    tile.multiply %p, %v into %o : !sums on %trip : !weights, !values
    ```
  }];
  let arguments = (ins Tile_SharedType:$lhs, Tile_SharedType:$rhs,
                       Optional<Tile_SharedType>:$accumulator, Optional<I32>:$trip,
                       DefaultValuedAttr<Tile_Int, "0">:$first_row,
                       UnitAttr:$lhs_transposed, UnitAttr:$rhs_transposed,
                       UnitAttr:$lhs_unsigned, UnitAttr:$rhs_unsigned);
  let results = (outs Optional<Tile_SharedType>:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs (`into` $accumulator^ `:` qualified(type($accumulator)) `on` $trip)?
    attr-dict `:` qualified(type($lhs)) `,` qualified(type($rhs))
    (`->` qualified(type($result))^)?
  }];
  let extraClassDeclaration = [{
    const ProductAtom &getAtom() {
      return *findProduct(*this, getRhs().getType().getElementType(), true);
    }
    SharedType getSumType() {
      return getAccumulator() ? getAccumulator().getType() : getResult().getType();
    }
    /// The number of terms in each sum.
    int64_t getDepth() { return getRhs().getType().getShape(getRhsTransposed())[0]; }
  }];
  let hasVerifier = 1;
}

def Tile_GatherOp : Tile_Op<"gather", [Pure, SameOperandsAndResultShape]> {
  let summary = "Reads the element at each offset where `valid`, else gives 0";
  let description = [{
    Neighbours along dimension `contiguous` are close in memory. Each `vector` of
    them is one aligned access, which uses only the first's offset and flag.
    An `early` read has been scheduled ahead of its uses, and stays there. What is
    `overwritten` by the thread's next store must be read before that, and a
    `batched` read is, so as to be in flight with its neighbours.
  }];
  let arguments = (ins Tile_Int:$tensor, Tile_ValueOf<I64>:$offsets,
                       Tile_ValueOf<I1>:$valid, OptionalAttr<Tile_Dim>:$contiguous,
                       DefaultValuedAttr<Tile_Int, "1">:$vector, UnitAttr:$early,
                       UnitAttr:$overwritten, UnitAttr:$batched);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $tensor `[` $offsets `]` `if` $valid attr-dict `:` type($offsets) `,`
    type($valid) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_SurveyOp : Tile_Op<"survey", [Pure, SingleBlock]> {
  let summary = "The least and greatest of some values";
  let description = [{
    For each position from `begin` up to `end`, the region yields a value. The
    lanes of a warp share the positions, so any role can run it.
  }];
  let arguments = (ins I64:$begin, I64:$end);
  let results = (outs I64:$least, I64:$greatest);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$begin `to` $end attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

def Tile_SiftOp : Tile_Op<"sift", [Pure, SingleBlock, SameVariadicResultSize]> {
  let summary = "Which numbers pass each of some tests";
  let description = [{
    For each number below `count`, the region yields a flag for each test. The
    lanes of a warp share the numbers, so any role can run it. For each test the
    results are the first number that passes, the one after the last, and how many
    do; all 0 if none does. Its `list` is only for `tile.nth`, and differs from lane to
    lane. It holds the first 1,024 numbers.
  }];
  let arguments = (ins I32:$count);
  let results = (outs Variadic<I32>:$begin, Variadic<I32>:$end, Variadic<I32>:$passed,
                      Variadic<I64>:$list);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $count attr-dict-with-keyword $region `:` `(` type($begin) `)` `(` type($end) `)`
    `(` type($passed) `)` `(` type($list) `)`
  }];
  let extraClassDeclaration = [{
    /// The numbers that are tested at once, and those that a list holds.
    static constexpr int64_t batch = 32, listed = batch * batch;
  }];
  let hasRegionVerifier = 1;
}

def Tile_NthOp : Tile_Op<"nth", [Pure]> {
  let summary = "The number at a place in a list of `tile.sift`";
  let description = [{
    All lanes of the warp must ask for the same place. Past the end of the list,
    the result is any number.
  }];
  let arguments = (ins I64:$list, I32:$place);
  let results = (outs I32:$result);
  let assemblyFormat = "$place `of` $list attr-dict";
}

def Tile_KeepOp : Tile_Op<"keep", [MemoryEffects<[MemWrite]>]> {
  let summary = "Saves a tile in a slot of shared memory, if the slot exists";
  let description = [{
    Each thread later reads only what it saved, so no barrier is needed.
  }];
  let arguments = (ins Tile_Registers:$value, Tile_Int:$cache, I64:$slot,
                       ConfinedAttr<Tile_Int, [IntPositive]>:$slots);
  let assemblyFormat =
      "$value `in` $cache `[` $slot `of` $slots `]` attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Tile_RecallOp : Tile_Op<"recall", [MemoryEffects<[MemRead]>,
    AllTypesMatch<["otherwise", "result"]>]> {
  let summary = "The tile that was saved in a slot, if the slot exists";
  let arguments = (ins Tile_Registers:$otherwise, Tile_Int:$cache, I64:$slot);
  let results = (outs Tile_Registers:$result);
  let assemblyFormat =
      "$cache `[` $slot `]` `else` $otherwise attr-dict `:` type($result)";
  let extraClassDeclaration = [{
    /// An operation that saves to this cache, or null.
    KeepOp getKeep();
  }];
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store", [MemoryEffects<[MemWrite]>]> {
  let summary = "Writes a sub-tile of a result";
  let description = [{
    Each `valid` row goes to its offset, with its first `columns` elements
    `stride` apart. The result's last axis runs along dimension `contiguous`, in
    steps of `spacing`. Scheduling sets `role`.

    With an `origin`, the same elements are also the box that starts there, with
    its rows along `row_axis`. They then go through shared memory and TMA, if the
    tensor allows.

    An `atomic` one combines them with what is there, and may be in the pipelined loop. With a
    `run`, each that many columns are neighbours and aligned, and it is the runs
    that are `stride` apart.
  }];
  let arguments = (ins Tile_Registers:$value, Tile_Int:$tensor,
                       Tile_ValueOf<I64>:$offsets, Tile_ValueOf<I1>:$valid,
                       I32:$columns, I64:$stride, Tile_Int:$subtile,
                       OptionalAttr<Tile_Dim>:$contiguous,
                       OptionalAttr<Tile_Int>:$role, Variadic<I32>:$origin,
                       DefaultValuedAttr<Tile_Int, "0">:$row_axis,
                       OptionalAttr<Tile_Combiner>:$atomic,
                       OptionalAttr<Tile_Int>:$run,
                       DefaultValuedAttr<Tile_Int, "1">:$spacing);
  let assemblyFormat = [{
    $value `to` $tensor `[` $offsets `]` `if` $valid `columns` $columns
    `stride` $stride (`origin` `[` $origin^ `]`)? attr-dict `:` type($value) `,`
    type($offsets) `,` type($valid)
  }];
  let extraClassDeclaration = [{
    /// The neighbours that one access writes, if their addresses allow.
    int64_t getVector();
    /// Whether neighbouring lanes first swap vectors, so that each has a longer one
    /// and a row of the access fills a sector.
    bool swapsVectors();
    /// The rows and columns that a warp hands to TMA at once.
    SharedType getPiece();
  }];
  let hasVerifier = 1;
}

#endif // RADDLE_TILE_TILEOPS_TD
