// How each matrix product is computed. A matrix that many points share is never copied to them: it becomes
// the argument of a `product`, which runs on blocks of rows. With a matrix of its own at each point there is
// nothing to reuse, and a multiplication and a row sum do as well.
#pragma once

#include "ir/builder.h"
#include "ir/function.h"

namespace vicinal::passes {

/// Each matrix of a batch, transposed.
ir::Expr transposed(ir::Expr batch);

/// Replaces every `matmul`.
ir::Function choose_products(const ir::Function& function);

/// A `product` with one row or one column is elementwise work, which fuses with what is around it.
ir::Function expand_thin_products(const ir::Function& function);

}  // namespace vicinal::passes
