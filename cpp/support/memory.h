#pragma once

#include <cstddef>
#include <memory>

namespace vicinal {

inline constexpr size_t kHugePageBytes = size_t{2} << 20U;

/// Asks Linux to back a large, still untouched buffer with huge pages, and leaves a small one alone.
/// Faulting it in 4 KB at a time can cost more than computing what goes in it.
void advise_huge_pages(void* data, size_t bytes);

struct FreeLines {
  void operator()(std::byte* memory) const;
};
using Lines = std::unique_ptr<std::byte, FreeLines>;
/// Uninitialised memory that starts on a cache line.
Lines allocate_lines(size_t bytes);

}  // namespace vicinal
