// PyTorch's type promotion and broadcasting, which the IR wants spelled out.
#pragma once

#include "frontend/context.h"

namespace vicinal::frontend {

bool all_weak(const Tensors& operands);
/// As `torch.promote_types`.
DType promote_types(DType a, DType b);
/// As `torch.result_type`. Python numbers alone compute in Python's own types.
DType result_dtype(Context& context, const Tensors& operands);
/// The same for an operation whose result is always floating.
DType floating_dtype(Context& context, const Tensors& operands);

Shape broadcast_shape(const Shape& a, const Shape& b);

/// A cast that does not round to 16 bits: those compute in float32, which a scalar or a count may need.
Expr retype(Expr x, DType dtype);
/// `x` retyped, gathered and broadcast to `type`, in that order.
Expr conform(Context& context, Expr x, const Type& type);
/// The same for an operand, which is rounded where PyTorch's promotion would round it.
Expr promote(Context& context, const Tensor& operand, const Type& type);
/// The type with this dtype that all the operands conform to.
Type common_type(const Tensors& operands, DType dtype);
/// The operands, promoted to it.
Exprs unify(Context& context, const Tensors& operands, DType dtype);
/// `select` on operands that are promoted and broadcast.
Tensor where(Context& context, Expr condition, const Tensor& yes, const Tensor& no);

}  // namespace vicinal::frontend
