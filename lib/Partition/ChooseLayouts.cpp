//===- ChooseLayouts.cpp - Which axis of each tensor is last --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Memory serves aligned runs along a tensor's last axis. A window, whose
// subscript is shifted, and a product over short rows want another axis there.
// What they want spreads to the tensors around them, so that the kernels in
// between need not transpose.
//
//===----------------------------------------------------------------------===//

#include "Formula/Affine.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "PlainProgram.h"
#include "raddle/Target/Types.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;
using enum alg::SizeOperator;

/// Of the widest access, and of a row that is copied as a whole.
static constexpr int64_t kAlignmentBits = 128, kAlignedElements = 8;
/// Rows of at least this length, or of just half of it, fill a tile.
static constexpr int64_t kFullRow = 64;

namespace {
bool isIndex(Value value) { return value.getDefiningOp<alg::IndexOp>(); }

/// The index along which a subscript rises in aligned runs, or null.
Value getRun(Value subscript) {
  Affine sum(subscript);
  Value run;
  for (auto [atom, factor] : sum.terms)
    if (factor % kAlignedElements != 0 &&
        (factor != 1 || !isIndex(atom) || std::exchange(run, atom)))
      return {};
  return sum.constant % kAlignedElements == 0 ? run : Value();
}

/// Whether data decides where a subscript points.
bool isGathered(Value subscript) {
  return llvm::any_of(findInputs(subscript), [](Value input) {
    return isa_and_present<alg::ReadOp, alg::ReduceOp>(input.getDefiningOp());
  });
}

class LayoutChooser {
public:
  LayoutChooser(func::FuncOp plain, const Setting &setting)
      : plain(plain), setting(setting) {}

  void run() {
    SmallVector<alg::TensorOp> tensors = collect<alg::TensorOp>(plain);
    for (alg::TensorOp tensor : tensors)
      if (alg::ReduceOp reduce = findReduction(tensor))
        listWishes(tensor, reduce);
    for (Value tensor : llvm::make_first_range(ownWishes))
      detachResult(tensor.getDefiningOp<alg::TensorOp>());
    for (const Wish &wish : wishes)
      if (isFree(wish.getTensor()) && wish.isStrong)
        last.try_emplace(wish.getTensor(), wish.axis);
    for (const Wish &wish : wishes)
      if (isFree(wish.getTensor()))
        last.try_emplace(wish.getTensor(), wish.axis);
    for (auto [tensor, axis] : ownWishes)
      last.try_emplace(tensor, axis);
    for (const Wish &wish : wishes)
      copyIfNeeded(wish);
    for (alg::TensorOp tensor : llvm::reverse(tensors))
      spreadBack(tensor);
    for (alg::TensorOp tensor : tensors)
      spreadForward(tensor);
    for (auto [tensor, axis] : last)
      moveLast(tensor.getDefiningOp<alg::TensorOp>(), axis);
  }

private:
  /// A reduction would have this axis last in the tensor that it reads.
  struct Wish {
    Value getTensor() const { return alg::ReadOp(read).getTensor(); }

    alg::ReadOp read;
    size_t axis;
    bool isFactor;
    /// Whether the present last axis will not do.
    bool isStrong;
  };

  static bool isFree(Value tensor) {
    return tensor.getDefiningOp() && !isResult(tensor);
  }

  static SmallVector<alg::ReadOp> findReads(Value value) {
    SmallVector<alg::ReadOp> reads;
    for (Value input : findInputs(value))
      if (auto read = input.getDefiningOp<alg::ReadOp>())
        reads.push_back(read);
    return reads;
  }

  void listWishes(alg::TensorOp tensor, alg::ReduceOp reduce) {
    alg::FreeIndices free;
    bool isProduct = isSumOfFloats(reduce) && hasRowsAndColumns(reduce, free);
    if (isProduct)
      products.insert(tensor);
    auto isSummed = [&](Value index) {
      return llvm::is_contained(reduce.getIndices(), index);
    };
    // No tile of a product spans an index that all of its factors have.
    auto isBatch = [&](Value index) {
      return isProduct && !isSummed(index) &&
             llvm::all_of(findReads(reduce.getValue()), [&](Value read) {
               return free.dependsOn(read, index);
             });
    };
    for (auto [axis, index] : llvm::enumerate(tensor.getAxes()))
      if (isBatch(index))
        batchAxes.insert({tensor, axis});
    for (alg::ReadOp read : findReads(reduce.getValue())) {
      ValueRange subscripts = read.getSubscripts();
      if (subscripts.size() < 2 || isGathered(subscripts.back()) ||
          llvm::none_of(free.get(read), isSummed))
        continue;
      Affine own(subscripts.back());
      Value run = getRun(subscripts.back());
      // Digits of one index, as of a packed weight, are no window.
      if ((!own.terms.empty() &&
           llvm::none_of(llvm::make_first_range(own.terms), isIndex)) ||
          (free.get(subscripts.back()).size() < 2 && own.terms.size() > 1))
        continue;
      auto getLength = [&](size_t axis) {
        Value along = getRun(subscripts[axis]);
        return along && !isBatch(along) &&
                       !batchAxes.contains({read.getTensor(), axis})
                   ? setting.getSize(along)
                   : 0;
      };
      double length = getLength(subscripts.size() - 1);
      bool suits =
          isProduct ? length >= (isSummed(run) ? kShortestProduct : kFullRow) ||
                          length == kFullRow / 2.0
                    : !batchAxes.contains(
                          {read.getTensor(), subscripts.size() - 1}) &&
                          (run || own.terms.size() < 2 ||
                           llvm::none_of(llvm::make_first_range(own.terms),
                                         isSummed));
      size_t best = subscripts.size() - 1;
      std::pair<bool, bool> bestMerit;
      for (auto [axis, subscript] : llvm::enumerate(subscripts)) {
        bool isLong = getLength(axis) >= kShortestProduct;
        std::pair merit = {isLong,
                           isLong && isProduct && isSummed(getRun(subscript))};
        if (!suits && isLong && merit >= bestMerit)
          std::tie(best, bestMerit) = std::tie(axis, merit);
      }
      if (bool moves = best + 1 < subscripts.size(); moves || isProduct)
        wishes.push_back({read, best, isProduct, moves});
      if (best + 1 < subscripts.size() && isResult(tensor))
        findOwnWish(tensor, read, getRun(subscripts[best]), free);
    }
  }

  /// A reduction that cannot read along the last axis of its own tensor does
  /// not write well along it either. It would rather have a product's columns
  /// there, or the index that it does `run` along.
  void findOwnWish(alg::TensorOp tensor, alg::ReadOp read, Value run,
                   alg::FreeIndices &free) {
    ValueRange axes = tensor.getAxes();
    if (axes.empty() ||
        !free.dependsOn(read.getSubscripts().back(), axes.back()))
      return;
    for (auto [axis, index] : llvm::enumerate(axes))
      if (products.contains(tensor)
              ? !free.dependsOn(read, index) &&
                    setting.getSize(index) >= kShortestProduct
              : index == run)
        ownWishes[tensor] = axis;
  }

  /// Has the program return a copy, so that the tensor itself is free.
  void detachResult(alg::TensorOp tensor) {
    ScalarBuilder b(tensor->getNextNode());
    b.setLoc(tensor.getLoc());
    tensor.getResult().replaceUsesWithIf(
        addCopy(b, tensor, tensor.getAxes()),
        [](OpOperand &use) { return isa<func::ReturnOp>(use.getOwner()); });
  }

  size_t getLast(Value tensor) const {
    const auto *found = last.find(tensor);
    return found != last.end()
               ? found->second
               : cast<ShapedType>(tensor.getType()).getRank() - 1;
  }

  void copyIfNeeded(Wish wish) {
    Value tensor = wish.getTensor();
    ArrayAttr shape = getShape(tensor);
    Operation *op = tensor.getDefiningOp();
    auto storage =
        op ? op->getAttrOfType<TypeAttr>(alg::kStorageAttr) : nullptr;
    int64_t multiple =
        std::max<int64_t>(kAlignmentBits / getBits(storage ? storage.getValue()
                                                           : tensor.getType()),
                          1);
    bool pads =
        wish.isFactor &&
        std::fmod(setting.typical.evaluate(shape[wish.axis]), multiple) != 0;
    if (!pads && wish.axis == getLast(tensor))
      return;

    alg::TensorOp &copy = copies[{tensor, wish.axis}];
    if (!copy) {
      // It comes before every reader of the copy, and after what it reads.
      ScalarBuilder b(wish.read);
      SmallVector<Value> axes;
      for (auto [axis, size] : llvm::enumerate(shape)) {
        Attribute padded = makeSize(
            Multiply,
            makeSize(FloorDiv, makeSize(Add, size, multiple - 1), multiple),
            multiple);
        Value run = getRun(wish.read.getSubscripts()[axis]);
        axes.push_back(alg::IndexOp::create(
            b, run ? getName(run).str() : "i" + std::to_string(axis),
            pads && axis == wish.axis ? padded : size));
      }
      copy = addCopy(b, tensor, axes);
      last[copy] = wish.axis;
    }
    // The padding needs no test of its own: an argument is 0 there anyway.
    if (!op || isRenaming(wish.read))
      wish.read->setAttr(alg::kInRangeAttr, UnitAttr::get(plain.getContext()));
    wish.read.getTensorMutable().set(copy);
  }

  void spreadBack(alg::TensorOp tensor) {
    if (!last.contains(tensor) || tensor.getAxes().empty())
      return;
    Value wanted = tensor.getAxes()[getLast(tensor)];
    for (alg::ReadOp read : findReads(tensor.getValue()))
      for (auto [axis, subscript] : llvm::enumerate(read.getSubscripts()))
        if (getRun(subscript) == wanted && isFree(read.getTensor()))
          last.try_emplace(read.getTensor(), axis);
  }

  /// A product writes its rows or its columns last equally well.
  void spreadForward(alg::TensorOp tensor) {
    if (products.contains(tensor) || !isFree(tensor))
      return;
    ValueRange axes = tensor.getAxes();
    for (alg::ReadOp read : findReads(tensor.getValue()))
      if (last.contains(read.getTensor()))
        if (auto found = llvm::find(
                axes, getRun(read.getSubscripts()[getLast(read.getTensor())]));
            found != axes.end())
          last.try_emplace(tensor, found - axes.begin());
  }

  static void moveLast(alg::TensorOp tensor, size_t axis) {
    auto reorder = [&](auto all) {
      std::rotate(all.begin() + axis, all.begin() + axis + 1, all.end());
      return all;
    };
    tensor.getAxesMutable().assign(
        reorder(SmallVector<Value>(tensor.getAxes())));
    tensor.getResult().setType(tensor.getType().clone(
        reorder(llvm::to_vector(tensor.getType().getShape()))));
    for (Operation *user : llvm::to_vector(tensor->getUsers())) {
      auto read = cast<alg::ReadOp>(user);
      read.getSubscriptsMutable().assign(
          reorder(SmallVector<Value>(read.getSubscripts())));
    }
  }

  func::FuncOp plain;
  const Setting &setting;
  SmallVector<Wish> wishes;
  /// The axis that a result's own reduction would have last.
  llvm::MapVector<Value, size_t> ownWishes;
  DenseSet<Operation *> products;
  /// Their axes that no tile spans, and that they would write element by
  /// element.
  DenseSet<std::pair<Value, size_t>> batchAxes;
  /// The tensors whose last axis is settled, and its present number.
  llvm::MapVector<Value, size_t> last;
  DenseMap<std::pair<Value, size_t>, alg::TensorOp> copies;
};
} // namespace

void fuse::chooseLayouts(func::FuncOp plain, const Setting &setting) {
  LayoutChooser(plain, setting).run();
}
