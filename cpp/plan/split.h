// Rewrites of a plan for a schedule. Each cuts some traversals into two stages.
#pragma once

#include "plan/plan.h"
#include "plan/schedule.h"

namespace vicinal::plan {

/// Traversals leave each vertex's share of a shared sum in memory, and a stage after them adds those up by
/// id. The sum then has the same bits in whatever order the vertices were visited.
Plan defer_shared_sums(Plan plan);

/// Where a traversal has one sweep, whose reductions do not depend on the order of the edges, it only
/// accumulates those, so that it can be run once for each part of the edges. A stage after it does the rest.
Plan accumulate_in_parts(Plan plan);

/// Narrow rows that a traversal reads at the far end of its edges are first packed into a record for each
/// vertex, which takes fewer cache lines.
Plan pack_fields(Plan plan);

/// Whether a stage goes through a `graph::Arrangement`. Its results are then the same bits in any order.
bool counts_visits(const Stage& stage, const Schedule& schedule);

}  // namespace vicinal::plan
