//===- ArtifactTest.cpp - Reading manifests and their expressions ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"

using namespace raddle::runtime;
using namespace raddle::runtime::test;

namespace {

Artifact withPlan(const std::string &blocks,
                  const std::string &parameter = "") {
  return makeArtifact(
      declare("x", R"(["N"])") + R"(, {"name": "s", "dtype": "f32"})", "",
      concat(R"("blocks": )", blocks, R"(, "parameters": [)", parameter, "]"));
}

int64_t evaluate(const std::string &expr) {
  RaddleOperand x = tensor(16, {7}, {3});
  return withPlan(expr).kernels[0].blocks.evaluate({{7}, {x}, 132}).value();
}

TEST(Expr, EvaluatesEveryOperator) {
  EXPECT_EQ(evaluate(R"(["+", "N", ["*", 2, ["-", 1, "N"]]])"), -5);
  EXPECT_EQ(evaluate(R"(["min", ["sm_count"], 500])"), 132);
  EXPECT_EQ(evaluate(R"(["max", ["stride", 0, 0], 1])"), 3);
  EXPECT_EQ(evaluate(R"(["address", 0])"), 16);
  EXPECT_EQ(evaluate(R"(["<=", "N", 7])"), 1);
  EXPECT_EQ(evaluate(R"(["<=", "N", 6])"), 0);
  EXPECT_EQ(evaluate(R"(["==", "N", 7])"), 1);
}

TEST(Expr, DividesAsPythonDoes) {
  EXPECT_EQ(evaluate(R"(["//", -7, 2])"), -4);
  EXPECT_EQ(evaluate(R"(["%", -7, 2])"), 1);
  EXPECT_EQ(evaluate(R"(["%", 7, -2])"), -1);
  EXPECT_EQ(evaluate(R"(["ceildiv", 7, 2])"), 4);
  EXPECT_EQ(evaluate(R"(["ceildiv", -7, 2])"), -3);
  for (const char *op : {"//", "%", "ceildiv"})
    EXPECT_EQ(evaluate(concat("[\"", op, "\", 7, 0]")), 0);
}

TEST(Expr, ReportsOverflow) {
  EXPECT_ERROR(evaluate(R"(["*", 4294967296, 4294967296])"), "overflows");
  EXPECT_ERROR(evaluate(R"(["//", -9223372036854775808, -1])"), "overflows");
}

TEST(Artifact, RejectsAnotherFormatVersion) {
  EXPECT_ERROR(readManifest(R"({"format_version": 3})"),
               "format_version 3, but this runtime reads 1 to 2");
}

TEST(Artifact, RejectsDamagedText) {
  for (const char *text : {"", "{", "[]", R"({"format_version": 1})"})
    EXPECT_ERROR(readManifest(text), "manifest.json is damaged");
}

TEST(Artifact, RejectsWhatALaunchCouldNotFollow) {
  EXPECT_ERROR(withPlan(R"("K")"), "no operand has the size K");
  EXPECT_ERROR(withPlan(R"(["pow", 2, 2])"), "'pow' with 2 terms");
  EXPECT_ERROR(withPlan(R"(["stride", 0, 1])"), "an axis must be");
  EXPECT_ERROR(withPlan(R"(["stride", 1, 0])"), "operand 1 is not a tensor");
  EXPECT_ERROR(withPlan(R"(["address", 1])"), "operand 1 is not a tensor");
  EXPECT_ERROR(withPlan("1", R"({"kind": "pointer", "tensor": 2})"),
               "an operand's number must be an integer from 0 to 1");
  EXPECT_ERROR(withPlan("1", R"({"kind": "scalar", "argument": 0})"),
               "operand 0 is not a scalar");
  EXPECT_ERROR(
      withPlan("1", R"({"kind": "tensor_map", "tensor": 0, "box": [8, 8]})"),
      "a box must have its tensor's rank");
  EXPECT_ERROR(withPlan(R"(["mappable", 1])"), "operand 1 is not a tensor");
  EXPECT_ERROR(withPlan("1", R"({"kind": "tensor_map", "tensor": 0, "box": [8],
                                 "swizzle": 0, "optional": 1})"),
               "optional must be true or false");
  EXPECT_ERROR(withPlan(R"(1, "cluster": 0)"),
               "cluster must be an integer from 1 to 8");
  EXPECT_ERROR(withPlan(R"(1, "starts_early": "yes")"),
               "starts_early must be true or false");
  EXPECT_ERROR(makeArtifact(declare("x", R"([["sm_count"]])")), "no operator");
}

TEST(Artifact, RejectsEndlessNesting) {
  std::string expr = "1";
  for (int i = 0; i < 1000; ++i)
    expr = concat(R"(["+", 1, )", expr, "]");
  EXPECT_ERROR(withPlan(expr), "nested too deeply");
}

} // namespace
