// How a kernel runs on a CPU, apart from what it computes. Every schedule gives the same results up to
// rounding.
#pragma once

#include <cstdint>

namespace vicinal::plan {

enum class Order : uint8_t {
  ById,
  ByDegree,
  ByCommunity,
  /// By id until the graph has been used enough to repay one of the others, if that is better.
  Adaptive,
};

struct Schedule {
  /// The columns whose running state a sweep keeps in registers at once. With zero, as many as fit.
  int64_t feature_tile = 0;
  /// Whether each such tile is a traversal of its own, over rows that are first packed to its width.
  bool packs_tiles = false;
  /// A traversal makes this many passes, each over the edges from one range of neighbours.
  int64_t source_partitions = 1;
  Order order = Order::ById;
  /// Whether the narrow rows that a traversal reads at the far end are first packed into one record.
  bool packs_fields = false;
  bool prefetches = true;
  /// Whether results go to memory past the cache.
  bool streams = false;
  /// Whether a maximum's gradient is sent to each winner, instead of asked for by every edge.
  bool scatters_to_winners = false;
  bool splits_hubs = true;
};

}  // namespace vicinal::plan
