// An order of visiting vertices in which neighbours' rows are still in the cache from the last few visits.
// Nothing is renumbered, and each vertex keeps its edges in the caller's order, so no result depends on it.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/adjacency.h"

namespace vicinal::graph {

using Labels = std::vector<uint8_t>;

/// A community for each vertex, by label propagation. `adjacency` joins one set of vertices to itself.
Labels find_communities(const Adjacency& adjacency);

/// The vertices, community by community.
IndexArray order_by(const Labels& labels);

/// Whether visiting in `order` would miss the caches clearly less often than going by id.
bool is_better_order(const Adjacency& adjacency, std::span<const int32_t> order);

}  // namespace vicinal::graph
