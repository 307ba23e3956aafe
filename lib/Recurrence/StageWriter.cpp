//===- StageWriter.cpp - Makes a stage of a recurrence --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StageWriter.h"

#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "Partition/PlainProgram.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Package/Attributes.h"
#include "raddle/Tile/Predict.h"

using namespace mlir;

namespace raddle::fuse {

/// The attributes of a tensor of `shape` that holds `value`, which may be null.
static NamedAttrList describe(ArrayAttr shape, Value value) {
  NamedAttrList attributes;
  attributes.set(alg::kShapeAttr, shape);
  if (value && value.getType().isF32())
    if (auto sources = findSourceTypes(value); !sources.empty())
      attributes.set(
          alg::kSourcesAttr,
          Builder(shape.getContext()).getTypeArrayAttr(sources.getArrayRef()));
  return attributes;
}

/// A function that is being filled with copies of another's values.
class StageWriter::Draft {
public:
  explicit Draft(StageWriter &writer)
      : writer(writer),
        function(func::FuncOp::create(writer.b.getLoc(),
                                      (writer.b.func.getName() + "_scan").str(),
                                      writer.b.getFunctionType({}, {}))),
        b(addBody(function)) {
    function.setPrivate();
    writer.symbols.insert(function, writer.b.func->getIterator());
  }

  Value copy(Value value) {
    if (!value || copies.contains(value))
      return copies.lookupOrNull(value);
    Operation *op = value.getDefiningOp();
    if (!op || isa<TensorType>(value.getType()))
      return pass(value);
    for (Value operand : op->getOperands())
      copy(operand);
    b.clone(*op, copies);
    return copies.lookup(value);
  }

  /// Returns the steps, and adds a tensor for each output.
  alg::StepsOp addSteps(const Recurrence &recurrence,
                        SmallVector<Value> &tensors) {
    auto copyAll = [&](Value Recurrence::State::*member) {
      return llvm::map_to_vector(
          recurrence.states,
          [&](const Recurrence::State &x) { return copy(x.*member); });
    };
    SmallVector<Value> olds = copyAll(&Recurrence::State::old),
                       inits = copyAll(&Recurrence::State::init),
                       nexts = copyAll(&Recurrence::State::next);
    Value needed = copy(recurrence.needed);
    auto steps = alg::StepsOp::create(
        b, ValueRange(olds).getTypes(), copy(recurrence.index), needed, olds,
        inits, nexts, recurrence.reverse, recurrence.mayOverrun);
    Mapper atEnd(b);
    for (auto [old, last] : llvm::zip_equal(olds, steps.getResults()))
      atEnd.set(old, last);
    for (const Recurrence::Output &output : recurrence.outputs) {
      Value value = copy(output.value);
      tensors.push_back(
          addTensor(output, output.isFinal ? atEnd(value) : value));
    }
    return steps;
  }

  Value addTensor(const Recurrence::Output &output, Value value) {
    SmallVector<Value> axes =
        llvm::map_to_vector(output.places, [&](Value x) { return copy(x); });
    // A position out of range writes nothing. It had better be a computed one.
    if (Value mask = copy(output.mask); mask && !matchPattern(mask, m_One())) {
      Value *place = llvm::find_if(
          axes, [](Value x) { return !x.getDefiningOp<alg::IndexOp>(); });
      place = place == axes.end() ? axes.begin() : place;
      *place = b.select(mask, *place, b.integer(-1));
    }
    DenseSet<Value> plain;
    for (auto [axis, size] : llvm::zip_equal(axes, output.shape)) {
      auto index = axis.getDefiningOp<alg::IndexOp>();
      if (index && index.getSize() == size && plain.insert(axis).second)
        continue;
      Value position = std::exchange(axis, b.index("place", size));
      axis.getDefiningOp<alg::IndexOp>().getAtMutable().assign(position);
    }
    return b.tensor(value, axes, output.element);
  }

  /// Returns `tensors` from the function, and calls it.
  func::CallOp close(ValueRange tensors, ArrayRef<Recurrence::Output> outputs) {
    SmallVector<Value> bases =
        llvm::map_to_vector(outputs, [&](const Recurrence::Output &output) {
          return copy(output.base);
        });
    function.front().getTerminator()->setOperands(tensors);
    function.setType(
        b.getFunctionType(function.getArgumentTypes(), tensors.getTypes()));
    SmallVector<Attribute> results;
    for (auto [number, output, base] : llvm::enumerate(outputs, bases)) {
      results.push_back(
          describe(output.shape, output.value).getDictionary(b.getContext()));
      if (base)
        function.setArgAttr(cast<BlockArgument>(base).getArgNumber(),
                            alg::kInPlaceAttr, b.getI64IntegerAttr(number));
    }
    function.setAllResultAttrs(results);
    auto call = func::CallOp::create(writer.b, function, operands);
    call.setResAttrsAttr(b.getArrayAttr(results));
    return call;
  }

  void finish() {
    writer.hasFailed |= failed(writer.finish(function));
    function->setAttr(alg::kFusedAttr, b.getUnitAttr());
  }

  StageWriter &writer;
  func::FuncOp function;
  ProgramBuilder b;
  IRMapping copies;

private:
  Value pass(Value value) {
    NamedAttrList attributes;
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      attributes = describeArgument(argument);
    } else {
      attributes = describe(getShape(value), nullptr);
      if (ArrayAttr sources = findStoredSources(value); sources)
        attributes.set(alg::kSourcesAttr, sources);
      attributes.set(alg::kNameAttr,
                     b.getStringAttr("stored" + Twine(operands.size())));
    }
    (void)function.insertArgument(operands.size(), value.getType(),
                                  attributes.getDictionary(b.getContext()),
                                  value.getLoc());
    operands.push_back(value);
    copies.map(value, function.getArguments().back());
    return copies.lookup(value);
  }

  SmallVector<Value> operands;
};

/// One tile must span each index along which the states mix.
static void markWholeIndices(func::FuncOp stage) {
  constexpr int64_t longest = 1 << 14;
  for (Operation &op : stage.front()) {
    SmallVector<Value> indices;
    if (auto rename = dyn_cast<alg::RenameOp>(op)) {
      for (auto [from, to] : llvm::zip_equal(rename.getFrom(), rename.getTo()))
        if (from != to)
          indices.append({from, to});
    } else if (isa<alg::ReduceOp, alg::ContractOp>(op) &&
               isStateful(op.getResult(0))) {
      indices = alg::getBoundIndices(&op);
    }
    for (Value value : indices)
      if (auto index = value.getDefiningOp<alg::IndexOp>())
        if (auto size = dyn_cast<IntegerAttr>(index.getSize());
            size && size.getInt() <= longest)
          index->setAttr(alg::kWholeAttr, UnitAttr::get(op.getContext()));
  }
}

Lowered StageWriter::write(const Chunked &form, StringRef outcome,
                           const Twine &detail, const Recurrence *written) {
  if (llvm::any_of(form.fast.outputs, [](const Recurrence::Output &output) {
        return output.places.size() > kMostAxes;
      }))
    return {};
  Draft draft(*this);
  SmallVector<Value> fast, serial;
  alg::StepsOp steps = draft.addSteps(form.fast, fast);
  if (form.columns)
    draft.copy(form.columns)
        .getDefiningOp()
        ->setAttr(alg::kWholeAttr, b.getUnitAttr());
  if (form.suspect) {
    draft.addSteps(*written, serial);
    alg::RewriteOp::create(draft.b, fast, serial,
                           steps.getResult(*form.suspect));
  }
  func::CallOp call = draft.close(fast, form.fast.outputs);
  draft.finish();
  if (hasFailed)
    return {};
  markWholeIndices(draft.function);
  // That the sums of single steps are off the tensor cores is no news.
  draft.function->removeAttr(kReportAttr);
  if (!outcome.empty())
    report(draft.function, steps.getLoc(),
           "scan over " + getName((written ? *written : form.fast).index),
           outcome, detail);
  return {
      call.getResults(),
      tile::predictStage(draft.function, b.setting.typical, b.setting.machine)
          .score};
}

func::CallOp StageWriter::write(ArrayRef<Recurrence::Output> outputs,
                                Attribute chunks) {
  Draft draft(*this);
  auto tensors =
      llvm::map_to_vector(outputs, [&](const Recurrence::Output &output) {
        return draft.addTensor(output, draft.copy(output.value));
      });
  if (chunks)
    draft.function->setAttr(alg::kChunksAttr, chunks);
  func::CallOp call = draft.close(tensors, outputs);
  draft.finish();
  return call;
}

func::CallOp StageWriter::group(ArrayRef<func::CallOp> calls,
                                ValueRange results) {
  Draft draft(*this);
  for (func::CallOp call : calls) {
    for (Value operand : call.getOperands())
      draft.copy(operand);
    draft.b.clone(*call, draft.copies);
  }
  auto outputs = llvm::map_to_vector(results, [](Value result) {
    return Recurrence::Output{.shape = getShape(result)};
  });
  func::CallOp call = draft.close(
      llvm::map_to_vector(results, [&](Value x) { return draft.copy(x); }),
      outputs);
  draft.function->setAttr(alg::kFusedAttr, b.getUnitAttr());
  return call;
}

void StageWriter::eraseUnused() {
  for (bool hasErased = true; std::exchange(hasErased, false);) {
    eraseDeadOps(b.func);
    SmallVector<func::CallOp> calls = collect<func::CallOp>(b.func);
    for (func::CallOp call : llvm::reverse(calls)) {
      if (!call->use_empty())
        continue;
      Operation *stage = symbols.lookup(call.getCallee());
      call.erase();
      if (SymbolTable::symbolKnownUseEmpty(stage, stage->getParentOp()))
        symbols.erase(stage);
      hasErased = true;
    }
  }
}

} // namespace raddle::fuse
