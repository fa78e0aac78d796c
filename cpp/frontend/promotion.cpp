#include "frontend/promotion.h"

#include <algorithm>
#include <array>

#include "frontend/convert.h"

namespace vicinal::frontend {
namespace {

int category_of(DType dtype) {
  if (is_float(dtype)) return 3;
  return is_integer(dtype) ? 2 : static_cast<int>(dtype == DType::Bool);
}

/// The float that integers and Python floats turn into when no tensor gives a precision.
DType implied_float(Context& context, const Tensors& operands) {
  if (all_weak(operands)) return DType::F64;
  return std::ranges::any_of(operands, &Tensor::counts) ? context.widest_float : default_float(context);
}

}  // namespace

bool all_weak(const Tensors& operands) { return std::ranges::all_of(operands, &Tensor::weak); }

DType promote_types(DType a, DType b) {
  return a != b && is_half(a) && is_half(b) ? DType::F32 : std::max(a, b);
}

DType result_dtype(Context& context, const Tensors& operands) {
  // Tensors with axes, 0-d tensors, Python numbers: a later tier counts only if it is of a higher category.
  DType ranked = DType::Void;
  DType scalar = DType::Void;
  DType weak = DType::Void;
  for (const Tensor& operand : operands) {
    DType& strong = operand.shape().empty() ? scalar : ranked;
    DType& tier = operand.weak ? weak : strong;
    tier = promote_types(tier, operand.dtype());
  }
  const DType strong = category_of(scalar) > category_of(ranked) ? scalar : ranked;
  if (category_of(weak) <= category_of(strong)) return strong;
  return is_float(weak) ? implied_float(context, operands) : weak;
}

DType floating_dtype(Context& context, const Tensors& operands) {
  const DType dtype = result_dtype(context, operands);
  return is_float(dtype) ? dtype : implied_float(context, operands);
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& length = shape[shape.size() - shorter.size() + axis];
    if (length == 1) length = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != length) {
      refuse("the shapes {} and {} do not broadcast; axes line up from the right, and `unsqueeze` adds one",
             show(a), show(b));
    }
  }
  check_shape(shape);
  return shape;
}

Expr retype(Expr x, DType dtype) {
  if (!is_half(dtype) || x.type().dtype == dtype) return cast(x, dtype);
  return x.builder->add(Op::Cast, x.type().with(dtype), {x}, {0});
}

Expr conform(Context& context, Expr x, const Type& type) {
  if (broadcast_shape(x.type().shape, type.shape) != type.shape) {
    refuse("the shape {} does not broadcast to {}", show(x.type().shape), show(type.shape));
  }
  if (x.is(Op::Const) && !is_float(x.type().dtype)) return context.builder.integer(type, x->ints[0]);
  if (x.is(Op::Const) && !is_integer(type.dtype)) return context.builder.constant(type, x->number);
  return broadcast(context.lift(retype(x, type.dtype), type.domain), type.shape);
}

Expr promote(Context& context, const Tensor& operand, const Type& type) {
  const bool rounds =
      is_half(type.dtype) && is_integer(operand.dtype()) && !operand.shape().empty() && !operand.counts;
  return conform(context, rounds ? cast(operand.expr, type.dtype) : operand.expr, type);
}

Type common_type(const Tensors& operands, DType dtype) {
  Type type{dtype};
  for (const Tensor& operand : operands) {
    type.shape = broadcast_shape(type.shape, operand.shape());
    type.domain = finer(type.domain, operand.expr.type().domain);
  }
  return type;
}

Exprs unify(Context& context, const Tensors& operands, DType dtype) {
  const Type type = common_type(operands, dtype);
  Exprs unified;
  for (const Tensor& operand : operands) unified.push_back(promote(context, operand, type));
  return unified;
}

Tensor where(Context& context, Expr condition, const Tensor& yes, const Tensor& no) {
  const Type type = common_type({Tensor{condition}, yes, no}, result_dtype(context, {yes, no}));
  const Exprs args{conform(context, condition, type.with(DType::Bool)), promote(context, yes, type),
                   promote(context, no, type)};
  return {.expr = apply(Op::Select, args), .weak = yes.weak && no.weak, .counts = yes.counts || no.counts};
}

}  // namespace vicinal::frontend
