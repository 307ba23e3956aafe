//===- OperandsTest.cpp - Checking calls against signatures ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"

#include <random>
#include <set>

using namespace raddle::runtime;
using namespace raddle::runtime::test;

namespace {

constexpr uintptr_t first = 1 << 20, second = 2 << 20, third = 3 << 20;

void bindProduct(const std::vector<RaddleOperand> &operands) {
  bindOperands(makeArtifact(declare("a", R"(["M", "K"])") + "," +
                                declare("b", R"(["K", 8])"),
                            declare("c", R"(["M", 8])")),
               operands);
}

std::vector<int64_t> resultShape(const std::string &from, const std::string &to,
                                 const std::vector<int64_t> &shape) {
  std::vector<RaddleOperand> operands = {tensor(first, shape), {}};
  describeResults(makeArtifact(declare("x", from), declare("y", to)), operands);
  return {operands[1].shape, operands[1].shape + operands[1].rank};
}

TEST(Operands, ErrorsNameTheOperandAndTheRule) {
  RaddleOperand a = tensor(first, {4, 6}), b = tensor(second, {6, 8}),
                c = tensor(third, {4, 8}), single = b;
  single.type = RaddleF32;
  EXPECT_NO_THROW(bindProduct({a, b, c}));
  EXPECT_ERROR(bindProduct({a, b}), "takes 3 operands");
  EXPECT_ERROR(bindProduct({a, single, c}),
               "argument 'b' must be f16, but is f32");
  EXPECT_ERROR(bindProduct({a, tensor(second, {6}), c}),
               "argument 'b' must have 2 axes, but has 1");
  EXPECT_ERROR(bindProduct({a, tensor(second, {5, 8}), c}),
               "argument 'b' has size 5 on axis 0, but must have K = 6, as on "
               "axis 1 of argument 'a'");
  EXPECT_ERROR(bindProduct({a, b, tensor(third, {4, 9})}),
               "result 'c' has size 9 on axis 1, but must have 8");
  EXPECT_ERROR(bindProduct({tensor(0, {4, 6}), b, c}), "'a' has a null");
  EXPECT_ERROR(bindProduct({a, b, tensor(third + 1, {4, 8})}),
               "result 'c' is not aligned");
  EXPECT_ERROR(bindProduct({tensor(first, {4, 6}, {INT64_MIN, 1}), b, c}),
               "'a' has strides that reach beyond any memory");
}

TEST(Operands, OnlyResultsMustHaveMemoryOfTheirOwn) {
  RaddleOperand a = tensor(first, {4, 6}, {0, 1}), b = tensor(first, {6, 8});
  EXPECT_NO_THROW(bindProduct({a, b, tensor(third, {4, 8}, {-1, 4})}));
  EXPECT_ERROR(bindProduct({a, b, tensor(third, {4, 8}, {7, 1})}),
               "result 'c' has strides under which its elements overlap");
  EXPECT_ERROR(bindProduct({a, b, tensor(first + 94, {4, 8})}),
               "result 'c' overlaps argument 'b'");
  EXPECT_NO_THROW(bindProduct({a, b, tensor(first + 96, {4, 8})}));
}

TEST(Operands, EmptyTensorsNeedNoMemory) {
  EXPECT_NO_THROW(bindProduct(
      {tensor(0, {4, 0}), tensor(0, {0, 8}), tensor(third, {4, 8})}));
}

TEST(Operands, SizesComeFromNamesAndThenFromExpressions) {
  using Shape = std::vector<int64_t>;
  const char *both = R"([["+", "E", 1], "E"])";
  EXPECT_EQ(resultShape(both, R"([["*", "E", 2]])", {4, 3}), Shape{6});
  EXPECT_ERROR(resultShape(both, "[]", {5, 3}),
               "size 5 on axis 0, but must have E + 1 = 4");
  const char *affine = R"([["-", ["*", "E", 2], 1]])";
  EXPECT_EQ(resultShape(affine, R"(["E"])", {9}), Shape{5});
  EXPECT_ERROR(resultShape(affine, R"(["E"])", {8}), "has size 8 on axis 0");
  EXPECT_ERROR(resultShape(R"([["//", "E", 2]])", "[]", {8}),
               "do not determine");
  EXPECT_ERROR(resultShape(R"(["E"])", R"([["-", "E", 3]])", {2}),
               "negative size on axis 0: E - 3 = -1");
}

TEST(Overlap, ColumnSlicesAreApart) {
  RaddleOperand left = tensor(first, {9, 4}, {10, 1});
  EXPECT_FALSE(mayOverlap(left, tensor(first + 8, {9, 6}, {10, 1})));
  EXPECT_TRUE(mayOverlap(left, tensor(first + 8, {9, 7}, {10, 1})));
}

TEST(Overlap, NeverMissesASharedElement) {
  std::mt19937 random(1);
  auto pick = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  int shared = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    RaddleOperand views[2];
    std::set<int64_t> elements[2];
    for (int v = 0; v < 2; ++v) {
      int64_t base = pick(0, 12);
      views[v] = tensor(first + 2 * base, {pick(1, 4), pick(1, 4)},
                        {pick(-8, 8), pick(-3, 3)});
      for (int64_t i = 0; i < views[v].shape[0]; ++i)
        for (int64_t j = 0; j < views[v].shape[1]; ++j)
          elements[v].insert(base + i * views[v].strides[0] +
                             j * views[v].strides[1]);
    }
    if (std::ranges::none_of(
            elements[0], [&](int64_t at) { return elements[1].contains(at); }))
      continue;
    ++shared;
    ASSERT_TRUE(mayOverlap(views[0], views[1])) << "trial " << trial;
  }
  EXPECT_GT(shared, 1000);
}

} // namespace
