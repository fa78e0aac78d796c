#include "graph/adjacency.h"

#include <algorithm>

namespace vicinal::graph {

Adjacency::Adjacency(std::span<const int32_t> offsets, std::span<const int32_t> neighbors,
                     std::span<const int32_t> edge_ids)
    : offsets(offsets), neighbors(neighbors), edge_ids(edge_ids) {
  for (int32_t point = 0; point < points(); ++point) {
    const int32_t degree = offsets[point + 1] - offsets[point];
    max_degree = std::max(max_degree, degree);
    if (degree >= kHeavyDegree) heavy.push_back(point);
  }
}

}  // namespace vicinal::graph
