#include "graph/communities.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <utility>

namespace vicinal::graph {
namespace {

constexpr int kLabels = 256;
constexpr uint8_t kUnlabelled = kLabels - 1;
/// More change little.
constexpr int kPasses = 3;
/// A sample of a large vertex's neighbours says enough.
constexpr int32_t kMostVotes = 48;
/// A label loses this many votes for each that its size alone would bring, which keeps any from swallowing
/// all.
constexpr float kResolution = 2;
/// Typical rows that a core's own cache and the shared one hold.
constexpr std::array<int64_t, 2> kCacheRows{1 << 10, 1 << 14};

/// The rows that a sweep fetches into either cache, if each keeps the last ones that it fetched or used.
template <typename Order>
int64_t misses(const Adjacency& adjacency, const Order& order) {
  std::vector<std::array<int32_t, kCacheRows.size()>> used(adjacency.points(), {INT32_MIN, INT32_MIN});
  std::array<int64_t, kCacheRows.size()> fetched{};
  for (const int32_t vertex : order) {
    for (const int32_t neighbor : adjacency.neighbors_of(vertex)) {
      for (size_t cache = 0; cache < kCacheRows.size(); ++cache) {
        const int64_t age =
            fetched[cache] - std::exchange(used[neighbor][cache], static_cast<int32_t>(fetched[cache]));
        fetched[cache] += age > kCacheRows[cache] ? 1 : 0;
      }
    }
  }
  return fetched[0] + fetched[1];
}

}  // namespace

Labels find_communities(const Adjacency& adjacency) {
  Labels labels(adjacency.points(), kUnlabelled);
  std::array<float, kLabels> volume{};
  std::array<int32_t, kLabels> votes{};
  std::array<uint8_t, kMostVotes> candidates{};
  const float penalty = kResolution / static_cast<float>(std::max<size_t>(adjacency.neighbors.size(), 1));
  int64_t founded = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    for (int32_t vertex = 0; vertex < adjacency.points(); ++vertex) {
      const std::span<const int32_t> neighbors = adjacency.neighbors_of(vertex);
      const auto degree = static_cast<float>(neighbors.size());
      const size_t stride = neighbors.size() / kMostVotes + 1;
      size_t count = 0;
      for (size_t index = 0; index < neighbors.size(); index += stride) {
        const uint8_t label = labels[neighbors[index]];
        candidates[count] = label;
        count += votes[label]++ == 0 ? 1 : 0;
      }
      uint8_t best = labels[vertex];
      volume[best] -= degree;
      float most = 0;
      for (const uint8_t label : std::span(candidates).first(count)) {
        const float gain =
            static_cast<float>(std::exchange(votes[label], 0) * stride) - penalty * degree * volume[label];
        const bool wins = gain > most && label != kUnlabelled;
        best = wins ? label : best;
        most = wins ? gain : most;
      }
      if (best == kUnlabelled || founded < kUnlabelled) best = founded++ % kUnlabelled;
      volume[labels[vertex] = best] += degree;
    }
  }
  return labels;
}

IndexArray order_by(const Labels& labels) {
  std::array<int32_t, kLabels> next{};
  for (const uint8_t label : labels) ++next[label];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
  IndexArray order(std::ssize(labels));
  for (int32_t vertex = 0; vertex < std::ssize(labels); ++vertex)
    order.data()[next[labels[vertex]]++] = vertex;
  return order;
}

bool is_better_order(const Adjacency& adjacency, std::span<const int32_t> order) {
  // Out of order, each vertex's own rows are a miss too.
  const int64_t reordered = misses(adjacency, order) + adjacency.points();
  return 10 * reordered <
         9 * misses(adjacency, std::views::iota(0, static_cast<int32_t>(adjacency.points())));
}

}  // namespace vicinal::graph
