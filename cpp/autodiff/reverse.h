// Reverse-mode differentiation, from graph IR to graph IR.
#pragma once

#include <vector>

#include "ir/function.h"

namespace vicinal::autodiff {

/// One flag for each input slot, or for each output.
using Mask = std::vector<bool>;

/// The outputs that vary differentiably with the `wanted` inputs.
Mask active_outputs(const ir::Function& primal, const Mask& wanted);

/// The values that a gradient had better be given than compute again: the products and sums over edges that
/// vary with the `wanted` inputs. Without a product at the edges there are none, since repeating a traversal
/// then costs no more than passing cotangents back.
ir::Values waypoints_of(const ir::Function& primal, const Mask& wanted);

/// Appends an input for the cotangent of each `seeded` output, and an output for the gradient of each
/// `wanted` input. Nothing is treated as saved, so the result can be differentiated in turn.
/// The `waypoints` become the last outputs, and `seeded` may go on with a flag for each.
ir::Function differentiate(const ir::Function& primal, const Mask& wanted, const Mask& seeded,
                           const ir::Values& waypoints = {});

/// `detach` has done its work once the gradients exist, and would only hide equal values from each other.
ir::Function drop_detach(const ir::Function& function);

/// Like `differentiate`, with the gradients as the only outputs and the `waypoints` as the last inputs.
/// Differentiating it gives these cotangents, with which the primal's gradient has then to be seeded.
ir::Function gradient(const ir::Function& primal, const Mask& wanted, const Mask& seeded,
                      const ir::Values& waypoints = {});

}  // namespace vicinal::autodiff
