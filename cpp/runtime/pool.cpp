#include "runtime/pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <new>

#include "support/memory.h"

namespace vicinal::runtime {
namespace {

/// On a huge page's boundary.
Pool::Block map_block(size_t bytes) {
  void* const mapped =
      mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const size_t before = -reinterpret_cast<uintptr_t>(mapped) % kHugePageBytes;
  std::byte* const first = static_cast<std::byte*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  munmap(first + bytes, kHugePageBytes - before);
  advise_huge_pages(first, bytes);
  return {first, bytes};
}

}  // namespace

Pool::Block Pool::take(size_t bytes) {
  static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  bytes = (bytes + page - 1) / page * page;
  const auto fits = std::ranges::find_if(
      idle_, [&](Block block) { return block.size() >= bytes && block.size() <= bytes + bytes / 8; });
  Block block;
  if (fits != idle_.end()) {
    block = *fits;
    idle_.erase(fits);
  } else {
    // Blocks of different sizes peak at different times. With no room to spare they would evict each other.
    const size_t most = std::max(most_in_use_, in_use_ + bytes);
    shrink_to(most + most / 8 - bytes);
    block = map_block(bytes);
    held_ += bytes;
  }
  in_use_ += block.size();
  most_in_use_ = std::max(most_in_use_, in_use_);
  return block;
}

void Pool::give_back(Block block) {
  // Small pages are too slow to mark, and to write to again.
  if (block.size() >= kHugePageBytes)
    madvise(block.data(), block.size() / kHugePageBytes * kHugePageBytes, MADV_FREE);
  in_use_ -= block.size();
  idle_.push_front(block);
}

void Pool::shrink_to(size_t bytes) {
  for (; held_ > bytes && !idle_.empty(); idle_.pop_back()) {
    munmap(idle_.back().data(), idle_.back().size());
    held_ -= idle_.back().size();
  }
}

}  // namespace vicinal::runtime
