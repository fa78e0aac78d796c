// Takes out of a sum over edges the factors that depend only on the vertex being summed into:
//
//     Σ c[v] x[u]  =  c[v] Σ x[u]
//
// A normaliser then no longer has to be known before the sum, which saves a sweep. The same goes across a
// contraction when the inner sum has been computed already:
//
//     Σ a (g[v] · z[u])  =  g[v] · Σ a z[u]
//
// which is how the gradient of a softmax-weighted sum comes from its result, without visiting edges.
#pragma once

#include "ir/function.h"

namespace vicinal::passes {

/// Expects folded and hoisted IR.
ir::Function factor_sums(const ir::Function& function);

}  // namespace vicinal::passes
