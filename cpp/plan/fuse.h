// Fusion: cuts a function into as few stages as its reductions allow.
//
// A traversal by destination computes, for each vertex in turn, everything that needs only that vertex's own
// reductions, however many depend on each other. A new stage begins only where an edge needs a result from
// its other end. So traversals alternate in direction, and the cost model chooses which goes first. A
// per-edge value is computed again wherever it is needed, unless it is costly: narrow, or the result of
// a matrix product. The rows of a table get their sums, and their matrices their products, from a traversal
// of the edges sorted by key.
#pragma once

#include "plan/plan.h"

namespace vicinal::plan {

Plan fuse_into_stages(const ir::Function& function);

}  // namespace vicinal::plan
