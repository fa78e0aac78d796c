// Cuts a stage's points into chunks of about equal work. The cuts depend only on the graph, the stage and the
// thread count, never on timing, so sums over chunks come out the same on every run.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace vicinal::runtime {

struct Range {
  int64_t begin;
  int64_t end;
  bool operator==(const Range&) const = default;
};

struct Chunks {
  /// Each is run by whichever thread is free.
  std::vector<Range> ranges;
  /// Vertices with too many edges for one thread. They are in no range: all threads run each together.
  std::vector<int64_t> hubs;
};

Chunks cut_evenly(int64_t points, int64_t count);
/// `team` threads can share a hub; with one, there are no hubs.
Chunks cut_by_edges(const graph::Adjacency& adjacency, int64_t count, int team);

/// Matrix products run on about this many rows at a time, which stay in the cache from one to the next.
inline constexpr int64_t kBlockRows = 96;

/// The end of the first block of `range`. It has at most `rows` points and as many edges, or one point.
int64_t end_of_block(Range range, const graph::Adjacency* adjacency, int64_t rows);

}  // namespace vicinal::runtime
