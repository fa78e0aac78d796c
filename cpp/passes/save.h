// Recompute or save: cuts a function and its gradient into a forward and a backward function.
// Forward keeps what would take a traversal or a matrix product to get back. For each edge it keeps only
// products, and only those that cost more to repeat than to store.
#pragma once

#include "ir/function.h"

namespace vicinal::passes {

struct Halves {
  /// The primal inputs to the primal outputs, then the values kept only for backward.
  ir::Function forward;
  /// The primal inputs, the cotangents and the saved values to the gradients.
  ir::Function backward;
  /// Which of forward's outputs each saved value is.
  std::vector<size_t> saved;
};

/// The first `inputs` inputs and `outputs` outputs of `joint` are the primal ones.
Halves recompute_or_save(const ir::Function& joint, size_t inputs, size_t outputs);

}  // namespace vicinal::passes
