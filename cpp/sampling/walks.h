#pragma once

#include <span>

#include "runtime/interruption.h"
#include "sampling/links.h"

namespace vicinal::sampling {

/// node2vec's weights (Grover and Leskovec 2016) for a step, by where it lands as seen from the vertex
/// before: 1 / p on that vertex, 1 on one that it has an edge to, and 1 / q elsewhere.
struct Bias {
  double p = 1;
  double q = 1;
  /// Of the graph that is walked. Needed unless `q` is 1.
  const Links* links = nullptr;
};

/// A row for each walk. After a vertex without out-edges, the rest of a row is -1.
struct Walks {
  graph::IdArray vertices;  ///< `length + 1` in a row
  graph::IdArray edge_ids;  ///< `length` in a row, if they were asked for
};

Walks random_walks(const graph::Graph& graph, std::span<const int64_t> starts, int64_t length,
                   const Bias& bias, bool keeps_edge_ids, uint64_t random_seed, int threads,
                   runtime::Interruption::Check check);

}  // namespace vicinal::sampling
