//===- PipeOps.td - The pipe dialect -----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_PIPE_PIPEOPS_TD
#define RADDLE_PIPE_PIPEOPS_TD

include "Tile/TileBase.td"
include "mlir/IR/RegionKindInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Pipe_Dialect : Dialect {
  let name = "pipe";
  let cppNamespace = "::raddle::pipe";
  let summary = "Warp roles and the channels between them (internal)";
  let description = [{
    States who owns each slot of shared memory, and when. Barriers, parities,
    byte counts and fences appear only when this is lowered.

    A slot is named by a *sequence number*: use n of a ring of depth d takes
    slot n % d. A token from the wait to the release would have to be carried
    around the loop once for each trip in flight; the number is free, and is
    what an induction over trips needs.
  }];
  let dependentDialects = ["::raddle::tile::TileDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Pipe_RingType : TypeDef<Pipe_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "A ring whose slots each hold these tiles";
  let parameters = (ins ArrayRefParameter<"::mlir::Type">:$tiles);
  let assemblyFormat = "`<` $tiles `>`";
  let genVerifyDecl = 1;
}

class Pipe_Op<string mnemonic, list<Trait> traits = []>
    : Op<Pipe_Dialect, mnemonic, traits>;

def Pipe_RingOp : Pipe_Op<"ring", [HasParent<"::raddle::tile::KernelOp">]> {
  let summary = "Slots in shared or tensor memory, each empty, full or borrowed";
  let description = [{
    A slot is empty again after `releases` releases. With none it is used once.

    A ring that lies `over` another shares its one slot of tensor memory. Use n
    then comes after the other's use n, and before the other's next.

    ```mlir
    %keys = pipe.ring depth 2 releases 2 : !pipe.ring<!tile.shared<128, 64, bf16>>
    ```
  }];
  let arguments = (ins ConfinedAttr<Tile_Int, [IntPositive]>:$depth,
                       ConfinedAttr<Tile_Int, [IntNonNegative]>:$releases,
                       Optional<Pipe_RingType>:$over);
  let results = (outs Pipe_RingType:$result);
  let assemblyFormat = [{
    `depth` $depth `releases` $releases (`over` $over^ `:` qualified(type($over)))?
    attr-dict `:` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    bool isInTensorMemory() { return tile::isTensorTile(getType().getTiles().front()); }
    /// The ring that shares its slot, or null.
    RingOp getPartner();
  }];
  let hasVerifier = 1;
}

def Pipe_RoleOp : Pipe_Op<"role", [NoTerminator, NoRegionArguments, SingleBlock,
                                   HasParent<"::raddle::tile::KernelOp">]> {
  let summary = "The program of some warpgroups, or of one warp";
  let description = [{
    Roles run at the same time, and take the block's warps in order. Wide roles
    come first. One with a multiple of the kernel's `warps` has that many members,
    which each run the program by themselves.

    ```mlir
    pipe.role warps 4 registers 232 { ... }
    ```
  }];
  let arguments = (ins Tile_Int:$warps, Tile_Int:$registers);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      "`warps` $warps `registers` $registers attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Pipe_MemberOp : Pipe_Op<"member", [Pure]> {
  let summary = "Which member of its role the warp belongs to";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Pipe_ShiftOp : Pipe_Op<"shift", [Pure, AllTypesMatch<["tile", "result"]>]> {
  let summary = "A borrowed tile, seen from `bytes` further on";
  let description = [{ That must be a whole number of the swizzle's periods. }];
  let arguments = (ins Tile_SharedType:$tile, I32:$bytes);
  let results = (outs Tile_SharedType:$result);
  let assemblyFormat = "$tile `by` $bytes attr-dict `:` qualified(type($tile))";
}

class Pipe_LoadingOp<string mnemonic> : Pipe_Op<mnemonic, [NoRegionArguments, SingleBlock]> {
  let regions = (region SizedRegion<1>:$region);
  let hasRegionVerifier = 1;
}

def Pipe_FillOp : Pipe_LoadingOp<"fill"> {
  let summary = "Waits until a slot is empty, and starts loading it";
  let description = [{
    The region yields a `tile.load` for each tile of the slot, which is full
    when they have all landed. Or it yields tables, one `tile.transpose`, or the
    parts of a `tile.deposit`.

    Where threads make the loads, it waits for nothing, and a `pipe.publish`
    follows. Their waits count instructions, so a fill that is not `needed`
    still runs, and reads no memory.
  }];
  let arguments = (ins Pipe_RingType:$ring, I32:$sequence, Optional<I1>:$needed);
  let assemblyFormat = [{
    $ring `[` $sequence `]` (`if` $needed^)? `:` qualified(type($ring))
    attr-dict-with-keyword $region
  }];
}

def Pipe_PublishOp : Pipe_LoadingOp<"publish"> {
  let summary = "Waits for this role's share of a fill, and completes the slot";
  let description = [{
    The region repeats the fill's. `newer` has the ring of each fill that the
    role is known to have started since, and that may stay in flight. The slot
    is full after the next `pipe.barrier`.
  }];
  let arguments = (ins Pipe_RingType:$ring, I32:$sequence,
                       Variadic<Pipe_RingType>:$newer);
  let assemblyFormat = [{
    $ring `[` $sequence `]` `:` qualified(type($ring))
    (`leaving` $newer^ `:` qualified(type($newer)))? attr-dict-with-keyword $region
  }];
}

def Pipe_BoundOp : Pipe_Op<"bound", [Pure]> {
  let summary = "A bound of a pipelined loop after the kernel's first";
  let description = [{
    The result is `value`. Loops share no ring and no turn, so the protocol check
    can try the bounds of one `loop` at a time.
  }];
  let arguments = (ins I32:$value, ConfinedAttr<Tile_Int, [IntPositive]>:$loop);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `of` $loop attr-dict";
}

def Pipe_DrainOp : Pipe_Op<"drain"> {
  let summary = "Waits for all fills that this role's threads have started";
  let assemblyFormat = "attr-dict";
}

def Pipe_BarrierOp : Pipe_Op<"barrier"> {
  let summary = "Waits until every role has come to as many barriers";
  let description = [{
    On a target with no other barrier, slots change hands here: `pipe.wait` and
    `pipe.release` then only say which slot is borrowed.
  }];
  let assemblyFormat = "attr-dict";
}

class Pipe_SlotOp<string mnemonic> : Pipe_Op<mnemonic, [RangedTypesMatchWith<
    "the results are the slot's tiles", "ring", "tiles",
    "::llvm::iterator_range(::llvm::cast<RingType>($_self).getTiles())">]> {
  let arguments = (ins Pipe_RingType:$ring, I32:$sequence);
  let results = (outs Variadic<Tile_SharedType>:$tiles);
  let assemblyFormat =
      "$ring `[` $sequence `]` attr-dict `:` qualified(type($ring))";
}

def Pipe_WaitOp : Pipe_SlotOp<"wait"> {
  let summary = "Waits until a slot is full, and borrows its tiles";
}

def Pipe_ClaimOp : Pipe_SlotOp<"claim"> {
  let summary = "Waits until a slot is empty, for `tile.multiply` to write";
}

def Pipe_CommitOp : Pipe_Op<"commit"> {
  let summary = "Makes a claimed slot full once the role's products so far are done";
  let arguments = (ins Pipe_RingType:$ring, I32:$sequence);
  let assemblyFormat =
      "$ring `[` $sequence `]` attr-dict `:` qualified(type($ring))";
}

def Pipe_PeekOp : Pipe_SlotOp<"peek"> {
  let summary = "Names a slot that another role claims, for a deposit to rescale";
}

def Pipe_ReleaseOp : Pipe_Op<"release"> {
  let summary = "Gives a borrowed slot back";
  let description = [{
    Every product that reads the slot must have been retired. `after_read` says
    that the role's own threads read it, and not only the tensor cores. With
    `after_products`, it takes effect once the role's `tile.multiply`s so far are done.
  }];
  let arguments = (ins Pipe_RingType:$ring, I32:$sequence, UnitAttr:$after_read,
                       UnitAttr:$after_products);
  let assemblyFormat =
      "$ring `[` $sequence `]` attr-dict `:` qualified(type($ring))";
}

def Pipe_AdvanceOp : Pipe_Op<"advance"> {
  let summary = "Makes this role's sequence numbers start `count` uses later";
  let arguments = (ins Pipe_RingType:$ring, I32:$count);
  let assemblyFormat = "$ring `by` $count attr-dict `:` qualified(type($ring))";
}

def Pipe_IssueOp : Tile_ProductBase<Pipe_Dialect, "issue", []> {
  let summary = "Starts a product";
  let description = [{
    Takes the operands of a `tile.product`. Until it passes through a
    `pipe.retire`, the result may only be the accumulator of the next issue.
  }];
}

def Pipe_RetireOp : Pipe_Op<"retire", [AttrSizedOperandSegments,
    RangedTypesMatchWith<"the results have the products' types", "products",
        "results", "::llvm::make_range($_self.begin(), $_self.end())">]> {
  let summary = "Waits for all of the role's products but the newest few";
  let description = [{
    Passing `products` through keeps their uses below the wait. `factors` are
    registers that the products read, and stay untouched up to it. With `after_work`,
    the arithmetic before the wait is meant to run under the products.

    ```mlir
    %done = pipe.retire leaving 1 products(%s : !acc)
    ```
  }];
  let arguments = (ins ConfinedAttr<Tile_Int, [IntNonNegative]>:$leaving,
                       Variadic<Tile_Registers>:$products,
                       Variadic<Tile_Registers>:$factors, UnitAttr:$after_work);
  let results = (outs Variadic<Tile_Registers>:$results);
  let assemblyFormat = [{
    `leaving` $leaving (`products` `(` $products^ `:` type($products) `)`)?
    (`factors` `(` $factors^ `:` type($factors) `)`)? attr-dict
  }];
}

class Pipe_TurnOp<string mnemonic> : Pipe_Op<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = (ins ConfinedAttr<Tile_Int, [IntMinValue<0>, IntMaxValue<11>]>:$turn,
                       Optional<I1>:$condition, Optional<I32>:$offset);
  let builders = [
    OpBuilder<(ins "int64_t":$turn, "::mlir::Value":$condition), [{
      build($_builder, $_state, turn, condition, nullptr);
    }]>
  ];
  let assemblyFormat = "$turn (`plus` $offset^)? (`if` $condition^)? attr-dict";
}

def Pipe_FinishOp : Pipe_Op<"finish"> {
  let summary = "Keeps the arithmetic that makes a factor above this point";
  let description = [{
    It would otherwise sink to its product, and hold up a turn.
  }];
  let arguments = (ins Tile_Registers:$factor);
  let assemblyFormat = "$factor attr-dict `:` type($factor)";
}

def Pipe_TakeTurnOp : Pipe_TurnOp<"take_turn"> {
  let summary = "Waits until another wide role passes this turn";
}

def Pipe_PassTurnOp : Pipe_TurnOp<"pass_turn"> {
  let summary = "Lets the wide role that takes this turn go on; does not wait";
}

#endif // RADDLE_PIPE_PIPEOPS_TD
