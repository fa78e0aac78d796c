#include "sampling/numbering.h"

#include <algorithm>
#include <bit>

#include "graph/graph.h"

namespace vicinal::sampling {
namespace {

/// So empty a table seldom needs a second probe.
constexpr int64_t kSlotsPerId = 4;
/// Clearing this many times as many slots costs less than hashing.
constexpr int64_t kDirectAdvantage = 4;

}  // namespace

void Numbering::reserve(int64_t more, std::span<const int64_t> first) {
  const int64_t known = size_ + std::ssize(first);
  const int64_t most = known + std::min(more, universe_);
  graph::check_count(std::min(most, universe_ + std::ssize(first)), "vertices");
  graph::IdArray wider(most + 1);
  std::ranges::copy(first, std::ranges::copy(ids(), wider.data()).out);
  ids_ = std::move(wider);
  size_ = static_cast<int32_t>(known);

  const auto hashed = static_cast<int64_t>(std::bit_ceil<uint64_t>(kSlotsPerId * (most + 1)));
  is_direct_ = universe_ <= kDirectAdvantage * hashed;
  shift_ = std::countl_zero<uint64_t>(hashed - 1);
  slots_ = graph::IndexArray(is_direct_ ? universe_ : hashed);
  std::fill_n(slots_.data(), slots_.view().size(), kAbsent);
  for (int32_t number = size_ - 1; number >= 0; --number) slots_.data()[slot_of(ids()[number])] = number;
}

}  // namespace vicinal::sampling
