// Reverse-mode differentiation, from graph IR to graph IR.
#pragma once

#include <vector>

#include "ir/function.h"

namespace vicinal::autodiff {

/// One flag for each input slot, or for each output.
using Mask = std::vector<bool>;

/// The outputs that vary differentiably with the `wanted` inputs.
Mask active_outputs(const ir::Function& primal, const Mask& wanted);

/// Appends an input for the cotangent of each `seeded` output, and an output for the gradient of each
/// `wanted` input. Nothing is treated as saved, so the result can be differentiated in turn.
ir::Function differentiate(const ir::Function& primal, const Mask& wanted, const Mask& seeded);

/// `detach` has done its work once the gradients exist, and would only hide equal values from each other.
ir::Function drop_detach(const ir::Function& function);

/// Like `differentiate`, with the gradients as the only outputs.
ir::Function gradient(const ir::Function& primal, const Mask& wanted, const Mask& seeded);

}  // namespace vicinal::autodiff
