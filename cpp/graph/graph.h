// An immutable list of edges, and the sorted forms that traversals read.
#pragma once

#include <concepts>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "graph/counting_sort.h"
#include "graph/index_array.h"

namespace vicinal::graph {

/// Ids are stored in 32 bits, which bounds the vertices on each side and the edges.
inline constexpr int64_t kMaxCount = INT32_MAX;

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
  /// Copies and checks the ids. Throws `std::invalid_argument`, naming the count or the first edge at fault.
  /// Defined for `int32_t`, `int64_t` and `uint64_t`.
  template <std::integral Id>
  Graph(std::span<const Id> sources, std::span<const Id> destinations, int64_t num_src, int64_t num_dst,
        int threads);

  int64_t num_src() const { return at(Side::Source).num_vertices; }
  int64_t num_dst() const { return at(Side::Destination).num_vertices; }
  int64_t num_edges() const { return std::ssize(endpoints(Side::Source)); }

  /// Each edge's vertex on one side, in the caller's order.
  std::span<const int32_t> endpoints(Side side) const { return at(side).ids.view(); }

  /// Built on first need and kept. Safe to call from several threads.
  const Adjacency& grouped_by(Side side, int threads) const;

 private:
  struct Endpoints {
    int64_t num_vertices = 0;
    IndexArray ids;
    mutable std::once_flag grouped;
    mutable SortedEdges sorted;
    mutable Adjacency adjacency;  ///< views `sorted`
  };

  const Endpoints& at(Side side) const { return side == Side::Source ? sources_ : destinations_; }

  Endpoints sources_;
  Endpoints destinations_;
};

}  // namespace vicinal::graph
