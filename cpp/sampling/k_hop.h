#pragma once

#include <span>

#include "sampling/subgraph.h"

namespace vicinal::sampling {

/// The vertices with a path of at most `hops` edges to a seed, and all edges between them. The seeds, which
/// are distinct, come first, and the others follow by distance.
Subgraph k_hop_subgraph(const graph::Graph& whole, std::span<const int64_t> seeds, int64_t hops, int threads);

}  // namespace vicinal::sampling
