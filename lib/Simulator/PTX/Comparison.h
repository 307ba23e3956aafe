//===- Comparison.h - setp and set, for any type ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_SIMULATOR_PTX_COMPARISON_H
#define RADDLE_LIB_SIMULATOR_PTX_COMPARISON_H

#include "PTX/Decoder.h"

namespace raddle::sim::ptx {

/// The outcomes for which a comparison operator holds.
class Comparison {
public:
  explicit Comparison(Decoder &decoder) {
    if (std::optional<size_t> test = decoder.takeAny({"nan", "num"})) {
      accepted = *test ? Less | Equal | Greater : Unordered;
      return;
    }
    constexpr std::array<uint8_t, 6> outcomes = {
        Less, Less | Equal, Greater, Greater | Equal, Equal, Less | Greater};
    if (std::optional<size_t> test =
            decoder.takeAny({"ltu", "leu", "gtu", "geu", "equ", "neu"}))
      accepted = outcomes[*test] | Unordered;
    else
      accepted = outcomes[decoder.expectAny({"lt", "le", "gt", "ge", "eq", "ne",
                                             "lo", "ls", "hi", "hs"}) %
                          6];
  }

  template <typename Value>
  bool holds(Value a, Value b) const {
    unsigned outcome = (a < b) * Less + (a == b) * Equal + (a > b) * Greater;
    return accepted & (outcome ? outcome : unsigned(Unordered));
  }

private:
  enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

  uint8_t accepted;
};

/// Decodes the operands of setp. `test` compares the low elements of two
/// values.
template <typename Test>
Action decodeSetPredicate(Decoder &decoder, Type type, Test test) {
  enum Combine : uint8_t { And, Or, Xor };
  std::optional<size_t> combine = decoder.takeAny({"and", "or", "xor"});
  Reg first = decoder.destination();
  std::optional<Reg> second = decoder.secondDestination();
  Reg a = decoder.source(type), b = decoder.source(type);
  Predicate c = combine ? decoder.predicate() : Predicate{decoder.constant(1)};

  return [=, how = Combine(combine.value_or(And))](Warp &warp) {
    const Register &x = warp.read(a), &y = warp.read(b), &z = warp.read(c.reg);
    LaneMask low = 0, high = 0, other = 0;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      uint64_t left = x.values[lane], right = y.values[lane];
      bool holds = test(left, right);
      low |= LaneMask(holds) << lane;
      high |= LaneMask(type.count == 2 ? test(left >> 16, right >> 16) : !holds)
              << lane;
      other |= LaneMask(z.values[lane] != c.isNegated) << lane;
    }
    LaneMask undefined = x.undefined | y.undefined | z.undefined;
    auto set = [&](Reg result, LaneMask mask) {
      if (how == And)
        mask &= other;
      else
        mask = how == Or ? mask | other : mask ^ other;
      warp.writeMask(result, mask, undefined);
    };
    set(first, low);
    if (second)
      set(*second, high);
  };
}

} // namespace raddle::sim::ptx

#endif // RADDLE_LIB_SIMULATOR_PTX_COMPARISON_H
