//===- Requirements.cpp - What a call's sizes must meet -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Requirements.h"

#include "raddle/Package/Attributes.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

void raddle::fuse::addRequirement(func::FuncOp func, Attribute condition,
                                  const Twine &message) {
  Builder b(func);
  SetVector<Attribute> all;
  if (auto earlier = func->getAttrOfType<ArrayAttr>(kRequiresAttr))
    all.insert_range(earlier);
  all.insert(b.getDictionaryAttr(
      {{"condition", condition}, {"message", b.getStringAttr(message)}}));
  func->setAttr(kRequiresAttr, b.getArrayAttr(all.getArrayRef()));
}
