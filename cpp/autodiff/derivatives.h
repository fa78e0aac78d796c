// The derivative of every primitive, written with primitives, so that the IR is closed under differentiation.
#pragma once

#include "ir/builder.h"

namespace vicinal::autodiff {

/// What the cotangent `g` of `y` adds to the cotangent of `y`'s argument `index`; nothing where that is zero.
ir::Expr pull_back(ir::Expr y, size_t index, ir::Expr g);

}  // namespace vicinal::autodiff
