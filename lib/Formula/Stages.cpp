//===- Stages.cpp - The kernels of a formula, before outlining ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stages.h"

#include "IntegerRange.h"
#include "Mask.h"
#include "llvm/ADT/MapVector.h"

#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {

int64_t getStageNumber(alg::TensorOp tensor) {
  auto number = tensor->getAttrOfType<IntegerAttr>(alg::kStageAttr);
  return number ? number.getInt() : 0;
}

void setStageNumber(alg::TensorOp tensor, int64_t number) {
  tensor->setAttr(alg::kStageAttr, Builder(tensor).getI64IntegerAttr(number));
}

int64_t getNewStageNumber(func::FuncOp func) {
  int64_t last = 0;
  for (auto tensor : func.getOps<alg::TensorOp>())
    last = std::max(last, getStageNumber(tensor));
  return last + 1;
}

SmallVector<Stage> getStages(func::FuncOp func) {
  llvm::MapVector<int64_t, Stage> stages;
  for (auto tensor : func.getOps<alg::TensorOp>())
    stages[getStageNumber(tensor)].push_back(tensor);
  return llvm::to_vector(llvm::make_second_range(stages));
}

SetVector<Value> findStageInputs(const Stage &stage) {
  return findInputs(llvm::map_to_vector(
      stage, [](alg::TensorOp tensor) { return tensor.getValue(); }));
}

alg::IndexSet getAxes(const Stage &stage) {
  alg::IndexSet axes;
  for (alg::TensorOp tensor : stage)
    axes.insert_range(tensor.getAxes());
  return axes;
}

Type getStoredType(Value value) {
  Type byte = findByteType(value);
  return byte ? byte : value.getType();
}

RankedTensorType getTensorType(ArrayRef<Attribute> shape, Type element) {
  auto extents = llvm::map_to_vector(shape, [](Attribute size) {
    auto fixed = dyn_cast<IntegerAttr>(size);
    return fixed ? fixed.getInt() : ShapedType::kDynamic;
  });
  return RankedTensorType::get(extents, element);
}

alg::TensorOp makeTensor(ScalarBuilder &b, Value value, ValueRange axes) {
  return alg::TensorOp::create(
      b,
      getTensorType(llvm::map_to_vector(axes, getSizeExpr),
                    getStoredType(value)),
      value, axes);
}

alg::TensorOp store(ScalarBuilder &b, Value value, ValueRange axes,
                    int64_t number) {
  alg::TensorOp tensor = makeTensor(b, value, axes);
  setStageNumber(tensor, number);
  return tensor;
}

bool canStore(ValueRange axes) {
  return axes.size() <= kMostAxes && llvm::none_of(axes, [](Value axis) {
           auto fixed = dyn_cast<IntegerAttr>(getSizeExpr(axis));
           return fixed && fixed.getInt() < 0;
         });
}

SmallVector<Value> orderAxes(func::FuncOp func, ArrayRef<Value> indices) {
  SmallVector<Value> order, axes(indices);
  ptrdiff_t most = 0;
  auto consider = [&](ValueRange theirs) {
    ptrdiff_t shared = llvm::count_if(
        theirs, [&](Value axis) { return llvm::is_contained(indices, axis); });
    if (shared > most) {
      order = theirs;
      most = shared;
    }
  };
  for (auto tensor : func.getOps<alg::TensorOp>())
    consider(tensor.getAxes());
  for (auto read : func.getOps<alg::ReadOp>())
    if (llvm::set_is_subset(
            alg::IndexSet(llvm::from_range, indices),
            alg::IndexSet(llvm::from_range, read.getSubscripts())))
      consider(read.getSubscripts());
  llvm::stable_sort(axes, [&](Value a, Value b) {
    return llvm::find(order, a) < llvm::find(order, b);
  });
  return axes;
}

ArrayAttr getShape(Value tensor) {
  while (auto update = tensor.getDefiningOp<alg::UpdateOp>())
    tensor = update.getBase();
  if (auto empty = tensor.getDefiningOp<alg::EmptyOp>())
    return empty.getShape();
  if (auto state = tensor.getDefiningOp<alg::StateOp>())
    return state.getShape();
  if (auto scan = tensor.getDefiningOp<alg::ScanOp>()) {
    size_t number = cast<OpResult>(tensor).getResultNumber(),
           count = scan.getStates().size();
    ArrayAttr all = getShape(scan.getStates()[number % count]);
    return ArrayAttr::get(tensor.getContext(), all.getValue().drop_front(
                                                   number < 2 * count ? 0 : 1));
  }
  if (auto call = tensor.getDefiningOp<func::CallOp>())
    return cast<DictionaryAttr>(
               call.getResAttrsAttr()[cast<OpResult>(tensor).getResultNumber()])
        .getAs<ArrayAttr>(alg::kShapeAttr);
  if (auto computed = tensor.getDefiningOp<alg::TensorOp>())
    return ArrayAttr::get(tensor.getContext(),
                          llvm::map_to_vector(computed.getAxes(), getSizeExpr));
  auto argument = cast<BlockArgument>(tensor);
  return cast<func::FuncOp>(argument.getOwner()->getParentOp())
      .getArgAttrOfType<ArrayAttr>(argument.getArgNumber(), alg::kShapeAttr);
}

DictionaryAttr describeArgument(BlockArgument argument) {
  NamedAttrList attributes(
      cast<func::FuncOp>(argument.getOwner()->getParentOp())
          .getArgAttrDict(argument.getArgNumber()));
  attributes.erase(alg::kInPlaceAttr);
  return attributes.getDictionary(argument.getContext());
}

bool isRenaming(alg::ReadOp read) {
  auto tensor = read.getTensor().getDefiningOp<alg::TensorOp>();
  alg::IndexSet seen;
  return tensor &&
         llvm::all_of(llvm::zip(tensor.getAxes(), read.getSubscripts()),
                      [&](auto pair) {
                        auto [axis, subscript] = pair;
                        return isa_and_present<alg::IndexOp>(
                                   subscript.getDefiningOp()) &&
                               getSizeExpr(subscript) == getSizeExpr(axis) &&
                               seen.insert(subscript);
                      });
}

void storeAsBits(alg::TensorOp tensor) {
  if (!tensor.getValue().getType().isF64())
    return;
  ScalarBuilder b(tensor);
  Type bits = b.getI64Type();
  tensor.getValueMutable().assign(
      b.make<arith::BitcastOp>(bits, tensor.getValue()));
  tensor.getResult().setType(tensor.getType().clone(bits));
  for (Operation *user : tensor->getUsers()) {
    Value read = user->getResult(0);
    read.setType(bits);
    b.setInsertionPointAfter(user);
    auto number = arith::BitcastOp::create(b, b.getF64Type(), read);
    read.replaceAllUsesExcept(number, number);
  }
}

bool isOnlyCopied(alg::TensorOp tensor) {
  return llvm::all_of(tensor->getUsers(), [](Operation *user) {
    return isa<alg::ReadOp>(user) &&
           llvm::all_of(user->getUsers(), llvm::IsaPred<alg::TensorOp>);
  });
}

Value truncate(ScalarBuilder &b, Value value, Type element) {
  if (value.getType() == element)
    return value;
  Value spare = b.integer(64 - element.getIntOrFloatBitWidth());
  value = b.make<arith::ShLIOp>(value, spare);
  if (element.isUnsignedInteger())
    return b.make<arith::ShRUIOp>(value, spare);
  return b.make<arith::ShRSIOp>(value, spare);
}

Value inlineRead(alg::ReadOp read, alg::FreeIndices &free,
                 SpareIndices *spares) {
  auto tensor = read.getTensor().getDefiningOp<alg::TensorOp>();
  ScalarBuilder b(read);
  llvm::SmallDenseMap<Value, Value> subscripts;
  Mask inRange;
  for (auto [axis, subscript] :
       llvm::zip(tensor.getAxes(), read.getSubscripts())) {
    if (axis != subscript)
      subscripts[axis] = subscript;
    auto index = subscript.getDefiningOp<alg::IndexOp>();
    if (read->hasAttr(alg::kInRangeAttr) ||
        (index && index.getSize() == getSizeExpr(axis)))
      continue;
    if (!index)
      inRange.add(b.less(b.integer(-1), subscript));
    inRange.add(b.less(subscript, getSize(b, axis)));
  }

  Value value =
      truncate(b, substitute(b, free, tensor.getValue(), subscripts, spares),
               tensor.getType().getElementType());
  Type type = value.getType();
  if (inRange.empty() || !isa<FloatType>(type) ||
      type.getIntOrFloatBitWidth() >= 32)
    return inRange.apply(b, value, b.zero(type));
  value = b.make<arith::ExtFOp>(b.getF32Type(), value);
  return b.make<arith::TruncFOp>(type, inRange.apply(b, value, b.real(0)));
}

} // namespace raddle::fuse
