// A stage becomes loops over its points. Nothing here depends on the target or the topology.
//
// Matrix products need many rows at once, so a stage that has them is called on one small block of points at
// a time, and runs in rounds: a loop fills block arrays with rows, from the edges of all those points alike;
// the products run on these; and the next loop goes on from their results. The blocks stay in the cache.
#pragma once

#include "lower/rounds.h"

namespace vicinal::lower {

ir::Function build_loops(const plan::Stage& stage, BlockMemory memory = BlockMemory::Scarce);

}  // namespace vicinal::lower
