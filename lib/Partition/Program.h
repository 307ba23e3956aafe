//===- Program.h - A plain program as a graph of tensors --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_PARTITION_PROGRAM_H
#define RADDLE_PARTITION_PROGRAM_H

#include "Formula/Setting.h"

namespace raddle::fuse {

/// Some tensors of a program, by number and in order.
using TensorSet = std::vector<unsigned>;

class Program {
public:
  struct Read {
    mlir::Value tensor;
    bool isRenaming;
    /// At how many positions it is made, at the typical sizes.
    double positions;
  };

  struct Tensor {
    /// The type that it is stored in.
    mlir::RankedTensorType getStoredType() const;

    alg::TensorOp op;
    /// What its value is computed by, in order, and the tensor itself.
    llvm::SmallVector<mlir::Operation *> ops;
    /// The tensors that it reads, and those that read it.
    llvm::SmallSetVector<unsigned, 4> inputs, readers;
    /// The inputs that reach it through an update, and so from another region.
    llvm::SmallVector<unsigned> awaited;
    /// Of arguments and tensors.
    llvm::SmallVector<Read> reads;
    alg::ReduceOp reduction;
    bool isResult = false;
    /// At the typical sizes: its own, and the most that one of its reads takes.
    double elements = 0, elementsRead = 0;
    /// Those of its reduction in all, or else its elements.
    double terms = 0;
  };

  /// A region as a function, which takes `inputs` and returns `outputs`.
  struct Outline {
    mlir::OwningOpRef<mlir::func::FuncOp> function;
    llvm::SmallVector<mlir::Value> inputs, outputs;
  };

  /// For an argument that is made from some of the tensors by an update: those.
  using Awaited = llvm::DenseMap<mlir::Value, llvm::SetVector<mlir::Value>>;

  Program(mlir::func::FuncOp plain, const Setting &setting,
          const Awaited &awaited = Awaited());

  unsigned size() const { return tensors.size(); }
  const Tensor &operator[](unsigned number) const { return tensors[number]; }

  /// Whether a tensor that is not in `region` reads this one.
  bool isReadOutside(unsigned number, const TensorSet &region) const;
  bool isOutput(unsigned number, const TensorSet &region) const {
    return tensors[number].isResult || isReadOutside(number, region);
  }

  /// Whether `region` stays small when it is written out as one formula,
  /// repeats
  /// no reduction often, and gives every reader the same bits of each sum.
  bool canFuse(const TensorSet &region) const;

  Outline outline(const TensorSet &region) const;

private:
  bool staysSmall(const TensorSet &region) const;
  bool keepsAgreement(const TensorSet &region) const;
  mlir::DictionaryAttr describe(mlir::Value value) const;

  mlir::func::FuncOp plain;
  /// Inputs come before their readers.
  std::vector<Tensor> tensors;
  llvm::DenseMap<mlir::Value, unsigned> numbers;
};

inline bool contains(const TensorSet &region, unsigned number) {
  return std::ranges::binary_search(region, number);
}

} // namespace raddle::fuse

#endif // RADDLE_PARTITION_PROGRAM_H
