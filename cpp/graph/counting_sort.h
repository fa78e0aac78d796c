// A stable, threaded counting sort of edges by one endpoint.
#pragma once

#include <cstdint>

#include "graph/index_array.h"

namespace vicinal::graph {

struct SortedEdges {
  IndexArray offsets;  ///< key k has positions offsets[k] to offsets[k + 1]
  IndexArray values;
  IndexArray origins;  ///< where the edge at each position was before sorting
};

/// Every key is in [0, num_keys). The result does not depend on `threads`.
/// `values` may be empty.
SortedEdges counting_sort(const IndexArray& keys, const IndexArray& values, int64_t num_keys, int threads);

/// How many of the `threads` on offer are worth waking for one pass over `num_edges` edges.
int threads_for_edges(int64_t num_edges, int threads);

}  // namespace vicinal::graph
