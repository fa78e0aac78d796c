#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>

#include "support/memory.h"

namespace vicinal::graph {

/// Index arrays go on this far past the last edge, with zeros, so that a kernel can look ahead unchecked.
inline constexpr int64_t kLookAhead = 64;

/// `size` uninitialised indices, followed by `kLookAhead` zeros.
class IndexArray {
 public:
  IndexArray() = default;
  explicit IndexArray(int64_t size)
      : data_(std::make_unique_for_overwrite<int32_t[]>(size + kLookAhead)), size_(size) {
    advise_huge_pages(data(), size * sizeof(int32_t));
    std::fill_n(data() + size, kLookAhead, 0);
  }

  int32_t* data() { return data_.get(); }
  std::span<const int32_t> view() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<int32_t[]> data_;
  size_t size_ = 0;
};

}  // namespace vicinal::graph
