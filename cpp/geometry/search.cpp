#include "geometry/search.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace vicinal::geometry {
namespace {

/// Up to this many are kept in order as they come. More are gathered, and now and then cut back.
constexpr int64_t kMostToInsert = 96;

/// A value for each of a node's children.
using Both = double __attribute__((vector_size(2 * sizeof(double))));

/// Summed as `measure_block` sums, so that rounding never puts a box beyond one of its points.
Both squared_gaps(std::span<const Forest::Extent> extents, const double* query) {
  Both sum{};
  for (const auto& [low, high] : extents) {
    const Both below = std::bit_cast<Both>(low) - *query;
    const Both above = *query++ - std::bit_cast<Both>(high);
    const Both signed_gap = below > above ? below : above;
    const Both gap = signed_gap > 0 ? signed_gap : 0;
    sum += gap * gap;
  }
  return sum;
}

}  // namespace

Search::Search(const Forest& forest, double radius, int64_t most)
    : forest_(forest), squared_radius_(radius * radius), most_(most) {}

std::span<const Search::Neighbor> Search::around(const double* query, int64_t cloud, int32_t skipped) {
  query_ = query;
  skipped_ = skipped;
  bound_ = {squared_radius_, INT32_MAX};
  found_.clear();
  if (most_ > 0) visit(forest_.root_of(cloud));
  if (most_ > kMostToInsert && most_ != kUnlimited) {
    if (std::ssize(found_) > most_) keep_nearest();
    std::ranges::sort(found_, std::less{});
  }
  return found_;
}

void Search::visit(int64_t index) {
  const Forest::Node& node = forest_.node(index);
  if (node.is_leaf()) {
    scan(node);
    return;
  }
  const Both gaps = squared_gaps(forest_.extents(index), query_);
  const std::array children{index + 1, node.second};
  // The best that each child could hold.
  const std::array<Neighbor, 2> best{
      {{gaps[0], forest_.node(children[0]).lowest_id}, {gaps[1], forest_.node(children[1]).lowest_id}}};
  const int first = most_ != kUnlimited && best[1] < best[0] ? 1 : 0;
  if (best[first] < bound_) visit(children[first]);
  if (best[1 - first] < bound_) visit(children[1 - first]);
}

void Search::scan(const Forest::Node& leaf) {
  Distances squared;
  for (int64_t place = leaf.begin; place < leaf.end; place += kBlockPoints) {
    uint32_t lanes = measure_block(forest_.block_at(place), query_, forest_.dims(), bound_.squared, squared);
    for (; lanes != 0; lanes &= lanes - 1) {
      const int lane = std::countr_zero(lanes);
      const Neighbor neighbor{squared[lane], forest_.ids()[place + lane]};
      if (neighbor.id == skipped_ || !(neighbor < bound_)) continue;
      if (most_ > kMostToInsert) {
        found_.push_back(neighbor);
        if (std::ssize(found_) / 2 >= most_) keep_nearest();
        continue;
      }
      if (std::ssize(found_) < most_) found_.emplace_back();
      auto hole = found_.end() - 1;
      for (; hole != found_.begin() && neighbor < hole[-1]; --hole) *hole = hole[-1];
      *hole = neighbor;
      if (std::ssize(found_) == most_) bound_ = found_.back();
    }
  }
}

void Search::keep_nearest() {
  std::nth_element(found_.begin(), found_.begin() + most_ - 1, found_.end());
  found_.resize(most_);
  bound_ = found_.back();
}

}  // namespace vicinal::geometry
