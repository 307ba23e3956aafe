//===- Memory.cpp - Checked shared and global memory ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Memory.h"

#include <cstring>

using namespace raddle::sim;

static AccessKind classifyWrite(AccessKind kind, const void *old,
                                const void *next, uint64_t size,
                                const Accessor &by) {
  bool changesNothing = kind == AccessKind::Write &&
                        by.proxy == Proxy::Generic &&
                        std::memcmp(old, next, size) == 0;
  return changesNothing ? AccessKind::Rewrite : kind;
}

void SharedMemory::checkBounds(uint64_t address, unsigned size) const {
  if (address < begin || address > bytes.size() ||
      size > bytes.size() - address)
    fail(FaultKind::OutOfBounds, size, " bytes at shared address ",
         Hex{address}, " lie outside the block's ", bytes.size() - begin,
         " bytes, which start at ", Hex{begin});
}

uint16_t SharedMemory::read(uint64_t address, void *into, unsigned size,
                            const Accessor &by, AccessKind kind) {
  checkBounds(address, size);
  races.access(address, size, kind, by);
  std::memcpy(into, &bytes[address], size);
  uint16_t undefinedBytes = 0;
  if (std::memchr(&undefined[address], true, size))
    for (unsigned i = 0; i < size; ++i)
      undefinedBytes |= undefined[address + i] << i;
  return undefinedBytes;
}

void SharedMemory::write(uint64_t address, const void *from, unsigned size,
                         const Accessor &by, uint16_t undefinedBytes,
                         AccessKind kind) {
  checkBounds(address, size);
  races.access(address, size,
               classifyWrite(kind, &bytes[address], from, size, by), by);
  std::memcpy(&bytes[address], from, size);
  for (unsigned i = 0; i < size; ++i)
    undefined[address + i] = undefinedBytes >> i & 1;
}

void SharedMemory::touch(uint64_t address, unsigned size, AccessKind kind,
                         const Accessor &by) {
  checkBounds(address, size);
  races.access(address, size, kind, by);
  std::fill_n(&undefined[address], size, true);
}

GlobalMemory::View::View(const Buffer &buffer)
    : buffer(&buffer), begin(reinterpret_cast<uintptr_t>(buffer.data)),
      span(buffer.elementBytes) {
  std::vector<Buffer::Axis> sorted = buffer.axes;
  std::ranges::sort(sorted, {},
                    [](auto axis) { return std::abs(axis.stride); });
  for (auto [extent, signedStride] : sorted) {
    if (extent <= 0) {
      span = 0;
      return;
    }
    uint64_t stride = std::abs(signedStride);
    if (signedStride < 0)
      begin -= (extent - 1) * stride;
    if (extent > 1 && (!axes.empty() || stride > span))
      axes.push_back({uint64_t(extent), stride, span});
    span += (extent - 1) * stride;
  }
}

bool GlobalMemory::View::contains(uint64_t address, uint64_t size) const {
  uint64_t offset = address - begin;
  return offset < span && size <= span - offset &&
         containsOffset(offset, size, axes.size());
}

bool GlobalMemory::View::containsOffset(uint64_t offset, uint64_t size,
                                        size_t rank) const {
  if (rank == 0)
    return true;
  // More than one index can fit only where the view overlaps itself.
  const Axis &axis = axes[rank - 1];
  for (uint64_t count = std::min(offset / axis.stride + 1, axis.extent);
       count > 0; --count) {
    uint64_t rest = offset - (count - 1) * axis.stride;
    if (rest + size > axis.innerSpan)
      break;
    if (containsOffset(rest, size, rank - 1))
      return true;
  }
  return false;
}

GlobalMemory::GlobalMemory(const LaunchOptions &launch, Counter *counter)
    : views(launch.buffers.begin(), launch.buffers.end()),
      startsEarly(launch.startsEarly), counter(counter) {
  for (View &view : views)
    view.mayChange = std::ranges::any_of(views, [&](const View &other) {
      return other.buffer->writable && other.begin < view.begin + view.span &&
             view.begin < other.begin + other.span;
    });
}

const GlobalMemory::View &
GlobalMemory::findView(uint64_t address, uint64_t size, bool isWrite) const {
  for (const View &view : views)
    if ((!isWrite || view.buffer->writable) && view.contains(address, size))
      return view;

  std::string what = concat(isWrite ? "a write" : "a read", " of ", size,
                            " bytes at global address ", Hex{address});
  if (views.empty())
    fail(FaultKind::OutOfBounds, what, ", but the launch has no buffer");
  const View &nearest = *std::ranges::min_element(views, {}, [&](auto &view) {
    if (address < view.begin)
      return view.begin - address;
    return address - view.begin < view.span
               ? 0
               : address - view.begin - view.span + 1;
  });
  if (nearest.contains(address, size))
    fail(FaultKind::OutOfBounds, what, " hits ", nearest.buffer->name,
         ", which is read-only");
  fail(FaultKind::OutOfBounds, what, " is outside every buffer; it is at byte ",
       int64_t(address - nearest.begin), " of ", nearest.buffer->name,
       ", which spans ", nearest.span, " bytes",
       nearest.axes.empty() ? "" : " with gaps");
}

const GlobalMemory::View &GlobalMemory::admit(uint64_t address, uint64_t size,
                                              bool isWrite,
                                              const Accessor &by) {
  const View &view = findView(address, size, isWrite);
  if (startsEarly && !by.issuer->getKnowledge().previousKernelEnded)
    fail(FaultKind::Race, "the previous kernel may still be using ",
         view.buffer->name, ": no griddepcontrol.wait is ordered before this");
  if (counter)
    counter->addGlobal(&view - views.data(), isWrite, address, size);
  return view;
}

void GlobalMemory::read(uint64_t address, void *into, uint64_t size,
                        const Accessor &by, AccessKind kind) {
  if (admit(address, size, /*isWrite=*/false, by).mayChange)
    races.access(address, size, kind, by);
  std::memcpy(into, std::bit_cast<const void *>(address), size);
}

void GlobalMemory::write(uint64_t address, const void *from, uint64_t size,
                         const Accessor &by, AccessKind kind) {
  const Buffer &buffer = *admit(address, size, /*isWrite=*/true, by).buffer;
  for (uint64_t at = address; buffer.isWrittenOnce && at < address + size;
       at += buffer.elementBytes)
    if (!written.insert(at).second)
      fail(FaultKind::Race, "the element at byte ",
           int64_t(at - reinterpret_cast<uintptr_t>(buffer.data)), " of ",
           buffer.name,
           " has two writers, but its update says that they are unique");
  auto *target = std::bit_cast<void *>(address);
  races.access(address, size, classifyWrite(kind, target, from, size, by), by);
  std::memcpy(target, from, size);
}
