// Takes out of a maximum over edges the work that keeps their order:
//
//     max relu(c[v] + x[u])  =  relu(c[v] + max x[u])
//
// Edges then read one row, and the gradient needs nothing of them but the winner. The values are the same
// bits. Terms that differ may round to a tie, or infinities hide their order, so the winner could change.
// That is why x must come from a matrix product, whose rounding and infinities depend on how it was split
// anyway.
#pragma once

#include "ir/function.h"

namespace vicinal::passes {

/// Expects folded IR, before differentiation.
ir::Function narrow_extremes(const ir::Function& function);

}  // namespace vicinal::passes
