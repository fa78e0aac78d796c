// An immutable list of edges, and the sorted forms that traversals read.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/arrangement.h"
#include "graph/communities.h"
#include "graph/counting_sort.h"
#include "graph/index_array.h"

namespace vicinal::graph {

/// Ids are stored in 32 bits, which bounds the vertices on each side and the edges.
inline constexpr int64_t kMaxCount = INT32_MAX;

/// Throws `std::invalid_argument` unless a graph can have `count` of `what`.
void check_count(int64_t count, std::string_view what);

enum class Side : uint8_t { Source, Destination };

class Graph {
 public:
  /// Copies and checks the ids. Throws `std::invalid_argument`, naming the count or the first edge at fault.
  /// Defined for `int32_t`, `int64_t` and `uint64_t`.
  template <std::integral Id>
  Graph(std::span<const Id> sources, std::span<const Id> destinations, int64_t num_src, int64_t num_dst,
        int threads);
  /// Takes over edges that are valid and already grouped by destination, which then need no sorting.
  Graph(IndexArray offsets, IndexArray sources, int64_t num_src);

  int64_t num_src() const { return at(Side::Source).num_vertices; }
  int64_t num_dst() const { return at(Side::Destination).num_vertices; }
  int64_t num_edges() const { return std::ssize(endpoints(Side::Source)); }

  /// Each edge's vertex on one side, in the caller's order.
  std::span<const int32_t> endpoints(Side side) const { return at(side).ids.view(); }

  /// Built on first need and kept. Safe to call from several threads.
  const Adjacency& grouped_by(Side side, int threads) const;
  /// The same goes for these. Unless there are as many sources as destinations, communities are only ids.
  const Arrangement& arranged(Side side, Order order, int64_t parts, int threads) const;

  /// Notes a traversal that fetches `bytes` for each edge, and picks its order: by id until enough have been
  /// made to repay another, then by community if that saves misses, and else by degree if its rows are
  /// narrow.
  Order adapt(Side side, int64_t bytes, int threads) const;

 private:
  struct Endpoints {
    int64_t num_vertices = 0;
    IndexArray ids;
    mutable std::once_flag grouped;
    mutable SortedEdges sorted;
    mutable Adjacency adjacency;  ///< views `sorted`, or ids that were given in order
    mutable std::map<std::pair<Order, int64_t>, Arrangement> arrangements;
    mutable std::optional<bool> gains_from_communities;
  };

  const Endpoints& at(Side side) const { return side == Side::Source ? sources_ : destinations_; }

  IndexArray community_order(Side side, int threads) const;

  mutable std::optional<Labels> communities_;
  mutable int64_t traversals_ = 0;
  mutable int64_t fetched_bytes_ = 0;
  Endpoints sources_;
  Endpoints destinations_;
};

}  // namespace vicinal::graph
