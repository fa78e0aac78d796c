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
template <typename Index>
class Indices {
 public:
  Indices() = default;
  explicit Indices(int64_t size)
      : data_(std::make_unique_for_overwrite<Index[]>(size + kLookAhead)), size_(size) {
    advise_huge_pages(data(), size * sizeof(Index));
    std::fill_n(data() + size, kLookAhead, 0);
  }
  explicit Indices(std::span<const Index> values) : Indices(std::ssize(values)) {
    std::ranges::copy(values, data());
  }

  Index* data() { return data_.get(); }
  std::span<const Index> view() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<Index[]> data_;
  size_t size_ = 0;
};

using IndexArray = Indices<int32_t>;
/// For ids that go to the caller.
using IdArray = Indices<int64_t>;

}  // namespace vicinal::graph
