#pragma once

#include <memory>

#include "graph/graph.h"

namespace vicinal::sampling {

/// Some of a graph's edges, grouped by destination, between vertices that are numbered anew.
struct Subgraph {
  std::shared_ptr<graph::Graph> graph;
  graph::IdArray vertex_ids;  ///< each source's id in the whole graph
  graph::IdArray edge_ids;    ///< each edge's
};

}  // namespace vicinal::sampling
