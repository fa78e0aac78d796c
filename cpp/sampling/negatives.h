#pragma once

#include "sampling/links.h"

namespace vicinal::sampling {

/// Uniform pairs that are not linked: `count` sources, and then their destinations.
/// Throws `std::invalid_argument` if there are too few such pairs.
graph::IdArray negative_edges(const Links& links, int64_t count, bool replaces, uint64_t random_seed,
                              int threads);

}  // namespace vicinal::sampling
