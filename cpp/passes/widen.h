#pragma once

#include "ir/function.h"

namespace vicinal::passes {

/// Computes every 16-bit value in float32, so that sums, and what backward reuses, keep its precision.
/// Only inputs, outputs and the casts that ask to round remain 16 bits wide.
ir::Function widen_halves(const ir::Function& function);

}  // namespace vicinal::passes
