// The edges of one side, laid out in the order in which a traversal visits them.
#pragma once

#include "graph/adjacency.h"

namespace vicinal::graph {

/// Its points are visits: visit i is to vertex `order[i]`. The neighbours are cut into ranges of ids, and a
/// part has the edges that come from one range.
class Arrangement {
 public:
  /// By id and in one part, which copies no edge. `grouped` must outlive this.
  explicit Arrangement(const Adjacency& grouped);
  Arrangement(const Adjacency& grouped, IndexArray order, int64_t num_neighbors, int64_t parts, int threads);

  std::span<const int32_t> order() const { return order_.view(); }
  const std::vector<Adjacency>& parts() const { return parts_; }

 private:
  IndexArray order_;
  IndexArray offsets_;
  IndexArray neighbors_;
  IndexArray edge_ids_;
  std::vector<Adjacency> parts_;
};

enum class Order : uint8_t { ById, ByDegree, ByCommunity };

IndexArray order_by_id(int64_t vertices);

/// Sorts each short stretch of ids by degree. A sweep then mostly takes as many steps as the one before
/// it, so the processor foresees its end, which is most of the time of a short and narrow row.
IndexArray order_by_degree(const Adjacency& grouped);

}  // namespace vicinal::graph
