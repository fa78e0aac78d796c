// The equations of `einsum`.
#pragma once

#include <string_view>

#include "frontend/context.h"

namespace vicinal::frontend {

/// What `torch.einsum(equation, *operands)` computes.
Expr sum_products(Context& context, std::string_view equation, const Exprs& operands);

}  // namespace vicinal::frontend
