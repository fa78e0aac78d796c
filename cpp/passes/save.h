// Recompute or save: cuts a function and its gradient into a forward and a backward function.
// Forward keeps what would take a traversal or a matrix product to get back. For each edge it keeps only
// products, and only those that cost more to repeat than to store.
#pragma once

#include <map>

#include "ir/function.h"

namespace vicinal::passes {

struct Halves {
  /// The primal inputs to the primal outputs, then the values kept only for backward.
  ir::Function forward;
  /// The primal inputs, the cotangents and the saved values to the gradients.
  ir::Function backward;
  /// Which of forward's outputs each saved value is.
  std::vector<size_t> saved;
  /// The outputs of forward that are kept only for backward and are waypoints, each with the waypoint it is.
  std::map<size_t, ir::Value> waypoints;
  /// The gradients that backward leaves out because they are cotangents as given, each with that input's
  /// slot.
  std::map<size_t, size_t> passed_on;
};

/// The first `inputs` inputs and `outputs` outputs of `joint` are the primal ones. Its last outputs are
/// what has become of the primal's `waypoints`, and have no say in what is kept.
Halves recompute_or_save(const ir::Function& joint, size_t inputs, size_t outputs,
                         const ir::Values& waypoints = {});

}  // namespace vicinal::passes
