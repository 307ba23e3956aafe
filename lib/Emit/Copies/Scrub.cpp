//===- Scrub.cpp - Clearing what a product must not see -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Scrub.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle::emit {

/// A word that has the lowest bit of each element set.
static int64_t getOnes(Type element) {
  return UINT32_MAX / ((int64_t{1} << getBits(element)) - 1);
}

/// Sets the sign bit of each element of `word` that is an infinity or a NaN.
static Value markSpecial(ThreadBuilder &b, Value word, Type element) {
  int64_t inEach = getOnes(element);
  // Only a sign with no other bit is special, and only 0 does not carry.
  if (isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(element)) {
    Value isNonZero = b.add(b.both(word, 0x7f * inEach), 0x7f * inEach);
    return b.both(word, b.apply<arith::XOrIOp>(isNonZero, -1));
  }
  // These bits are all set in an infinity or a NaN, and then carry into the
  // sign when the lowest of them is added.
  int64_t marks =
      llvm::TypeSwitch<Type, int64_t>(element)
          .Case([](BFloat16Type) { return 0x7f80; })
          .Case([](Float16Type) { return 0x7c00; })
          .Case<Float32Type, FloatTF32Type>([](Type) { return 0x7f800000; })
          .Case([](Float8E5M2Type) { return 0x7c; })
          .Default([](Type) { return 0x7f; });
  return b.add(b.both(word, marks * inEach), (marks & -marks) * inEach);
}

static Value hasMark(ThreadBuilder &b, Value marks, auto signs) {
  return b.compare(arith::CmpIPredicate::ne, b.both(marks, signs), 0);
}

Value holdsSpecial(Threads &threads, LoadOp load, ValueRange addresses) {
  ThreadBuilder &b = threads.b;
  Type element = load.getType().getElementType();
  Value marks = b.i32(0), always = b.constant(b.getI1Type(), 1);
  Values words;
  for (Value address : addresses)
    llvm::append_range(
        words,
        threads.loadShared(address, Values(vectorBytes / 4, marks), always));
  for (Value word : threads.foldSpecial(words, element))
    marks = b.apply<arith::OrIOp>(marks, markSpecial(b, word, element));
  return hasMark(
      b, marks,
      static_cast<int32_t>(getOnes(element) << (getBits(element) - 1)));
}

/// They are rare, so the mask is only evaluated in a chunk that has one.
void scrubChunk(Threads &threads, LoadOp load, Value address,
                function_ref<Values(Value)> locate) {
  ThreadBuilder &b = threads.b;
  Type element = load.getType().getElementType();
  int64_t bytes = load.getType().getElementBytes(), width = 8 * bytes;
  Value always = b.constant(b.getI1Type(), 1);
  auto scrubElement = [&](Value byte) {
    Value place = b.add(address, b.both(byte, -4)),
          shift = b.mul(b.rem(byte, 4), 8);
    Value word = threads.loadShared(place, b.i32(0), always).front();
    auto moved = [&](int64_t bits) {
      return b.apply<arith::ShLIOp>(b.i32(static_cast<int32_t>(bits)), shift);
    };
    b.when(hasMark(b, markSpecial(b, word, element),
                   moved(int64_t{1} << (width - 1))),
           [&] {
             Value isKept = threads.getEmitter()
                                .evaluate(load.getKept(), locate(byte))
                                .front();
             threads.storeShared(
                 place,
                 b.both(word, b.apply<arith::XOrIOp>(
                                  moved((int64_t{1} << width) - 1), -1)),
                 b.equal(isKept, 0));
           });
  };

  b.when(holdsSpecial(threads, load, address),
         [&] { b.loop(b.i32(0), vectorBytes, bytes, scrubElement); });
}

} // namespace raddle::emit
