// The best few edges of each point, found without sorting the rest.
#pragma once

#include <cstdint>
#include <span>

#include "graph/adjacency.h"

namespace vicinal::graph {

/// Fills `chosen[offsets[p]]` up to `chosen[offsets[p + 1]]` with the ids of point p's highest-scoring edges,
/// best first. As in PyTorch's stable sort, NaN is the highest score, and equal ones keep their order.
/// No point is asked for more edges than it has. Defined for `float`, `double` and `int64_t`.
template <typename Score>
void top_edges(const Adjacency& grouped, std::span<const Score> scores, std::span<const int64_t> offsets,
               std::span<int64_t> chosen, int threads);

}  // namespace vicinal::graph
