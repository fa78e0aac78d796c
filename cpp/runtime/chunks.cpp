#include "runtime/chunks.h"

#include <algorithm>
#include <ranges>

namespace vicinal::runtime {
namespace {

/// Writing a vertex's rows takes about as long as visiting this many edges.
constexpr int64_t kEdgesPerVertex = 2;
/// A hub has more than this fraction of one thread's work.
constexpr int64_t kHubFraction = 8;

void add_range(Chunks& chunks, int64_t begin, int64_t end) {
  if (begin < end) chunks.ranges.push_back({begin, end});
}

}  // namespace

Chunks cut_evenly(int64_t points, int64_t count) {
  Chunks chunks;
  for (int64_t chunk = 0; chunk < count; ++chunk)
    add_range(chunks, points * chunk / count, points * (chunk + 1) / count);
  return chunks;
}

Chunks cut_by_edges(const graph::Adjacency& adjacency, int64_t count, int team) {
  const int64_t vertices = std::ssize(adjacency.offsets) - 1;
  const auto work_before = [&](int64_t vertex) {
    return adjacency.offsets[vertex] - adjacency.offsets[0] + kEdgesPerVertex * vertex;
  };
  const int64_t total = work_before(vertices);
  Chunks chunks;
  for (const int64_t vertex : adjacency.heavy) {
    if (team > 1 && (work_before(vertex + 1) - work_before(vertex)) * kHubFraction * team > total)
      chunks.hubs.push_back(vertex);
  }
  auto hub = chunks.hubs.begin();
  int64_t begin = 0;
  for (int64_t chunk = 1; chunk <= count; ++chunk) {
    const auto rest = std::views::iota(begin, vertices);
    const int64_t end =
        begin + static_cast<int64_t>(std::ranges::lower_bound(rest, total * chunk / count, {}, work_before) -
                                     rest.begin());
    for (; hub != chunks.hubs.end() && *hub < end; begin = *hub++ + 1) add_range(chunks, begin, *hub);
    add_range(chunks, begin, end);
    begin = end;
  }
  return chunks;
}

int64_t end_of_block(Range range, const graph::Adjacency* adjacency, int64_t rows) {
  const int64_t last = std::min(range.end, range.begin + rows);
  if (adjacency == nullptr) return last;
  const auto later_ends = adjacency->offsets.first(last + 1).subspan(range.begin + 2);
  return last -
         (later_ends.end() - std::ranges::upper_bound(later_ends, adjacency->offsets[range.begin] + rows));
}

}  // namespace vicinal::runtime
