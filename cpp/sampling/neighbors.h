#pragma once

#include <span>

#include "sampling/subgraph.h"

namespace vicinal::sampling {

struct Fanout {
  static constexpr int64_t kAll = -1;
  int64_t edges = kAll;
  bool replaces = false;
};

/// A uniform sample of each seed's in-edges. The destinations are the seeds, and so are the first sources.
/// Seeds are vertices of `whole`, and may repeat.
Subgraph sample_neighbors(const graph::Graph& whole, std::span<const int64_t> seeds, Fanout fanout,
                          uint64_t random_seed, int threads);

}  // namespace vicinal::sampling
