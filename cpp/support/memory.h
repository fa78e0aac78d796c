#pragma once

#include <cstddef>

namespace vicinal {

inline constexpr size_t kHugePageBytes = size_t{2} << 20U;

/// Asks Linux to back a large, still untouched buffer with huge pages, and leaves a small one alone.
/// Faulting it in 4 KB at a time can cost more than computing what goes in it.
void advise_huge_pages(void* data, size_t bytes);

}  // namespace vicinal
