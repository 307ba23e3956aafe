//===- Graph.cpp - A formula as the work that it takes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Graph.h"

#include "Formula/ByteProduct.h"
#include "Fuse/Moment.h"
#include "Fuse/Offset.h"
#include "Fuse/Separation.h"
#include "Fuse/Tie.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

Graph::Graph(func::FuncOp func) {
  // All products are analysed first, since a new use of a cast changes its
  // role.
  SmallVector<std::pair<alg::ReduceOp, SumOfProducts>, 0> products;
  for (auto op : func.getOps<alg::ReduceOp>())
    if (isMatrixProduct(op, free))
      products.emplace_back(op, SumOfProducts(op, free));
  DenseMap<Operation *, std::tuple<Value, Value, Value, Type>> parts;
  for (auto &[op, sum] : products) {
    ScalarBuilder b(op);
    auto getOperand = [&](Place side) {
      Value operand = sum.multiply(b, side);
      return sum.needsScale(side) || sum.operandType.isTF32()
                 ? operand
                 : roundTo(b, operand, sum.operandType);
    };
    parts[op] = {getOperand(Left), getOperand(Right), sum.multiply(b, Outside),
                 sum.operandType};
  }

  for (auto op : func.getOps<alg::ReduceOp>())
    if (std::optional<ByteProduct> bytes = ByteProduct::match(op, free))
      parts[op] = {bytes->factors[0], bytes->factors[1], Value(),
                   Builder(op).getI8Type()};

  Forms forms(func);
  for (Value argument : func.getArguments())
    add(argument, forms);
  for (Operation &op : func.front().without_terminator())
    add(op.getResult(0), forms);

  for (auto op : collect<alg::ReduceOp>(func)) {
    Node &node = *byValue[op];
    node.bound = op.getIndices().front();
    node.pass = findPass(op);
    if (!parts.contains(op))
      continue;
    auto [left, right, outside, type] = parts[op];
    node.operandType = type;
    node.operands = {&get(left), &get(right)};
    node.scale = outside ? &get(outside) : nullptr;
    node.inputs.assign(node.operands.begin(), node.operands.end());
    for (Value more : {outside, Value(op.getMask())})
      if (more)
        node.inputs.push_back(&get(more));
  }
}

void Graph::add(Value value, const Forms &forms) {
  Node &node = nodes.emplace_back();
  byValue[value] = &node;
  node.value = value;
  // A tensor is not its element.
  if (isa<TensorType>(value.getType())) {
    node.form = forms.getAll().size() + nodes.size();
    return;
  }
  node.form = forms.get(value).form->number;
  node.indices = forms.get(value).indices;
  Operation *op = value.getDefiningOp();
  if (!op)
    return;
  node.reduces = isa<alg::ReduceOp>(op);
  // The written form of a sum is seldom computed.
  for (Value operand : isa<alg::ReorderedOp>(op)
                           ? op->getOperands().take_front(3)
                           : op->getOperands())
    if (!isa<TensorType>(operand.getType()))
      node.reduces |= node.inputs.emplace_back(&get(operand))->reduces;
}

/// How many sweeps over `index` must end before `value` is known.
unsigned Graph::countPasses(Value value, Value index) {
  Operation *op = value.getDefiningOp();
  if (!op || isa<alg::TensorOp>(op))
    return 0;
  if (const Node *node = byValue.lookup(value); node && node->bound == index)
    return node->pass + 1;
  if (auto known = passes.find({value, index}); known != passes.end())
    return known->second;
  unsigned count = 0;
  for (Value operand : op->getOperands())
    count = std::max(count, countPasses(operand, index));
  return passes[{value, index}] = count;
}

unsigned Graph::findPass(alg::ReduceOp op) {
  Value index = op.getIndices().front();
  unsigned count = 0;
  for (Value operand : op->getOperands())
    count = std::max(count, countPasses(operand, index));
  if (count == 0)
    return 0;

  auto isPending = [&](Value value) {
    return countPasses(value, index) == count;
  };
  if (Tie::match(op, free, isPending)) {
    ties.insert(op);
    return count - 1;
  }
  if (op.getKind() != alg::ReduceKind::Sum || !op.getType().isF32())
    return count;
  ScalarBuilder b(op);
  if (Moment::match(op, free, isPending))
    return count - 1;
  if (std::optional<Offset> offset = Offset::match(b, op, free, isPending))
    op = offset->others;
  bool waits =
      llvm::errorToBool(Separation::derive(b, op, free, isPending).takeError());
  return waits ? count : count - 1;
}
