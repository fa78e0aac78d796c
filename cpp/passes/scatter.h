// A maximum's gradient goes to one edge for each element. As a sum over edges, every edge has to fetch the
// gradient and the winners of its vertex to learn that. Where vertices have many edges it is far less work
// for each vertex to add its elements to their winners' rows.
#pragma once

#include "ir/function.h"

namespace vicinal::passes {

/// Expects differentiated and hoisted IR, and leaves `scatter`s, which have no derivative.
ir::Function scatter_to_winners(const ir::Function& function);

}  // namespace vicinal::passes
