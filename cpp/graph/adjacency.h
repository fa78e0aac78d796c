#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/index_array.h"

namespace vicinal::graph {

/// Points with at least this many edges are listed, so that threads can share them.
inline constexpr int32_t kHeavyDegree = 4096;

/// The edges grouped by one endpoint (CSR). Within a group they keep the caller's order.
struct Adjacency {
  Adjacency() = default;
  Adjacency(std::span<const int32_t> offsets, std::span<const int32_t> neighbors,
            std::span<const int32_t> edge_ids);

  int64_t points() const { return std::ssize(offsets) - 1; }
  std::span<const int32_t> neighbors_of(int64_t point) const {
    return neighbors.subspan(offsets[point], offsets[point + 1] - offsets[point]);
  }

  std::span<const int32_t> offsets;    ///< point p has positions offsets[p] to offsets[p + 1]
  std::span<const int32_t> neighbors;  ///< the other endpoint at each position
  std::span<const int32_t> edge_ids;   ///< the caller's edge id at each position
  std::vector<int32_t> heavy;          ///< ascending
  int32_t max_degree = 0;
};

}  // namespace vicinal::graph
