// An immutable list of edges, and the sorted forms that traversals read.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace vicinal::graph {

/// Ids are stored in 32 bits, which bounds the vertices on each side and the edges.
inline constexpr int64_t kMaxCount = INT32_MAX;

/// Index arrays go on this far past the last edge, with zeros, so that a kernel can look ahead unchecked.
inline constexpr int64_t kLookAhead = 64;

/// Vertices with at least this many edges are listed, so that threads can share them.
inline constexpr int32_t kHeavyDegree = 4096;

enum class Side : uint8_t { Source, Destination };

/// The edges grouped by one endpoint (CSR). Within a group they keep the caller's order.
struct Adjacency {
  std::span<const int32_t> offsets;    ///< vertex v has positions offsets[v] to offsets[v + 1]
  std::span<const int32_t> neighbors;  ///< the other endpoint at each position
  std::span<const int32_t> edge_ids;   ///< the caller's edge id at each position
  std::vector<int32_t> heavy;          ///< ascending
  int32_t max_degree = 0;
};

class Graph {
 public:
  int64_t num_src() const;
  int64_t num_dst() const;
  int64_t num_edges() const;

  /// Built on first need and kept. Safe to call from several threads.
  const Adjacency& grouped_by(Side side, int threads) const;
};

}  // namespace vicinal::graph
