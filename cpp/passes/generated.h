// A row times a matrix that a linear layer makes for each edge, a (Σ h[i] W[i] + B). That is linear in a and
// in h, so the shared weights can meet either first, and the edge's matrix need never be formed.
#pragma once

#include "ir/function.h"

namespace vicinal::passes {

/// Regroups such a `matmul` where that is cheaper: as (h ⊗ a) W, whose product can follow a sum over edges,
/// or as Σ h[i] (a W[i]), whose product can move to the endpoint that a comes from. It makes only `matmul`s.
ir::Function regroup_generated_matrices(const ir::Function& function);

}  // namespace vicinal::passes
