#include "geometry/search.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace vicinal::geometry {
namespace {

/// Up to this many are kept in order as they come. More are gathered, and now and then cut back.
constexpr int64_t kMostToInsert = 96;

/// With this many axes a query scans so many points that they leave the cache before the next one comes. So
/// a group of queries postpones most leaves, and then scans each block together.
constexpr int64_t kWideDims = 16;
constexpr int64_t kWideGroup = 32;
constexpr int64_t kEagerPoints = 256;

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

int64_t Search::group_size() const { return forest_.dims() < kWideDims ? 1 : kWideGroup; }

void Search::answer(std::span<Query> queries) {
  for (Query& query : queries) {
    query.bound = {squared_radius_, INT32_MAX};
    query.found.clear();
    // The first leaves set a bound, which rules out others. A radius is a bound already.
    eager_points_ = forest_.dims() < kWideDims ? INT64_MAX : most_ == kUnlimited ? 0 : most_ + kEagerPoints;
    if (most_ > 0) visit(forest_.root_of(query.cloud), {}, query);
  }
  if (!postponed_.empty()) scan_postponed();
  if (most_ <= kMostToInsert || most_ == kUnlimited) return;
  for (Query& query : queries) {
    if (std::ssize(query.found) > most_) keep_nearest(query);
    std::ranges::sort(query.found, std::less{});
  }
}

void Search::visit(int64_t index, Neighbor best, Query& query) {
  const Forest::Node& node = forest_.node(index);
  if (node.is_leaf()) {
    if (eager_points_ <= 0) {
      postponed_.emplace_back(index, best, &query);
      return;
    }
    eager_points_ -= node.end - node.begin;
    for (int64_t place = node.begin; place < node.end; place += kBlockPoints) scan(place, query);
    return;
  }
  const Both gaps = squared_gaps(forest_.extents(index), query.row);
  const std::array children{index + 1, node.second};
  // The best that each child could hold.
  const std::array<Neighbor, 2> bests{
      {{gaps[0], forest_.node(children[0]).lowest_id}, {gaps[1], forest_.node(children[1]).lowest_id}}};
  const int first = most_ != kUnlimited && bests[1] < bests[0] ? 1 : 0;
  if (bests[first] < query.bound) visit(children[first], bests[first], query);
  if (bests[1 - first] < query.bound) visit(children[1 - first], bests[1 - first], query);
}

void Search::scan_postponed() {
  std::ranges::sort(postponed_, {}, &Postponed::leaf);
  for (auto begin = postponed_.begin(); begin != postponed_.end();) {
    const auto end = std::ranges::upper_bound(begin, postponed_.end(), begin->leaf, {}, &Postponed::leaf);
    const Forest::Node& leaf = forest_.node(begin->leaf);
    for (int64_t place = leaf.begin; place < leaf.end; place += kBlockPoints) {
      for (const Postponed& each : std::span(begin, end)) {
        if (each.best < each.query->bound) scan(place, *each.query);
      }
    }
    begin = end;
  }
  postponed_.clear();
}

inline void Search::scan(int64_t place, Query& query) const {
  Distances squared;
  std::vector<Neighbor>& found = query.found;
  uint32_t lanes =
      measure_block(forest_.block_at(place), query.row, forest_.dims(), query.bound.squared, squared);
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const Neighbor neighbor{squared[lane], forest_.ids()[place + lane]};
    if (neighbor.id == query.skipped || !(neighbor < query.bound)) continue;
    if (most_ > kMostToInsert) {
      found.push_back(neighbor);
      if (std::ssize(found) / 2 >= most_) keep_nearest(query);
      continue;
    }
    if (std::ssize(found) < most_) found.emplace_back();
    auto hole = found.end() - 1;
    for (; hole != found.begin() && neighbor < hole[-1]; --hole) *hole = hole[-1];
    *hole = neighbor;
    if (std::ssize(found) == most_) query.bound = found.back();
  }
}

void Search::keep_nearest(Query& query) const {
  std::nth_element(query.found.begin(), query.found.begin() + most_ - 1, query.found.end());
  query.found.resize(most_);
  query.bound = query.found.back();
}

}  // namespace vicinal::geometry
