// A stage becomes a loop over its points, whose values are whole rows:
//
//     shared values
//     for each vertex:
//       vertex values
//       edges: edge values, and reductions of them       (a sweep)
//       vertex values that need those reductions
//       edges: ...                                       (one more sweep for each reduction that needs
//       another)
//
// Later sweeps find the vertex's neighbours in the cache. Nothing here depends on the target or the topology.
#pragma once

#include "plan/plan.h"

namespace vicinal::lower {

ir::Function build_loops(const plan::Stage& stage);

}  // namespace vicinal::lower
