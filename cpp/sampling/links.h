#pragma once

#include <algorithm>
#include <span>

#include "graph/graph.h"

namespace vicinal::sampling {

/// The pairs of vertices that some edge joins, sorted for searching.
class Links {
 public:
  /// Unless the graph `is_bipartite`, each vertex counts as linked to itself.
  Links(const graph::Graph& graph, bool is_bipartite, int threads);

  int64_t num_src() const { return std::ssize(offsets_) - 1; }
  int64_t num_dst() const { return num_dst_; }
  /// How many links the sources before this one have.
  int64_t before(int64_t source) const { return offsets_[source]; }
  /// Ascending and distinct.
  std::span<const int32_t> from(int64_t source) const {
    return destinations_.view().subspan(before(source), before(source + 1) - before(source));
  }
  bool contains(int64_t source, int32_t destination) const {
    return std::ranges::binary_search(from(source), destination);
  }

 private:
  int64_t num_dst_;
  std::vector<int64_t> offsets_;
  graph::IndexArray destinations_;
};

}  // namespace vicinal::sampling
