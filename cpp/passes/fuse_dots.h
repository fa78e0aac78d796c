#pragma once

#include "ir/function.h"

namespace vicinal::passes {

/// Turns each row sum of a product into a `row_dot`. Deciding this before forward and backward are split,
/// and never in a back end, is what gives a recomputed score the bits that its softmax saw.
ir::Function fuse_dots(const ir::Function& function);

}  // namespace vicinal::passes
