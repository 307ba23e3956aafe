//===- SimulatorTest.cpp - The C++ interface ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Simulator/Simulator.h"

#include <gtest/gtest.h>

using namespace raddle::sim;

TEST(Simulator, LaysOutParameters) {
  Module module(".entry f(.param .u8 a, .param .align 64 .b8 b[128],"
                "         .param .u64 .ptr .global .align 1 c) { ret; }");
  EXPECT_FALSE(module.hasEntry("g"));
  const std::vector<Parameter> &parameters = module.getParameters("f");
  ASSERT_EQ(parameters.size(), 3U);
  EXPECT_EQ(parameters[1].offset, 64U);
  EXPECT_EQ(parameters[2].offset, 192U);
  EXPECT_EQ(parameters[2].size, 8U);
}

TEST(Simulator, StopsARunawayLoop) {
  try {
    Module(".entry f() { again: bra again; }")
        .launch("f", {.maxWarpSteps = 99});
    FAIL() << "the launch returned";
  } catch (const Fault &fault) {
    EXPECT_EQ(fault.kind, FaultKind::Deadlock);
  }
}
