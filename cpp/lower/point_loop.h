// One loop over a stage's points, whose values are whole rows:
//
//     shared values
//     for each vertex:
//       vertex values
//       edges: edge values, and reductions of them       (a sweep)
//       vertex values that need those reductions
//       edges: ...                                       (one more sweep for each reduction that needs
//       another)
//
// Later sweeps find the vertex's neighbours in the cache.
#pragma once

#include <map>

#include "ir/builder.h"
#include "plan/plan.h"

namespace vicinal::lower {

/// Values of a stage's body, and the arrays that hold them.
using Ports = std::multimap<ir::Value, ir::Expr>;

/// Computes the `sinks` from the `sources`, with no matrix product between them.
void build_point_loop(ir::Builder& builder, const plan::Stage& stage, const Ports& sources,
                      const Ports& sinks);

}  // namespace vicinal::lower
