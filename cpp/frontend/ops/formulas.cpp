#include "frontend/ops/formulas.h"

#include <algorithm>
#include <cmath>

#include "frontend/promotion.h"

namespace vicinal::frontend {
namespace {

/// Beyond this, repeated products lose more precision than `pow` does.
constexpr double kMaxMultipliedExponent = 8;

Expr bounded(Expr x, Expr bound, Expr exceeds) {
  const bool may_be_nan = is_float(x.type().dtype) && (!bound.is(Op::Const) || std::isnan(bound->number));
  return select(may_be_nan ? exceeds | ne(bound, bound) : exceeds, bound, x);
}

}  // namespace

Expr power(Expr base, double exponent) {
  if (exponent == 0) return base.like(1);
  if (exponent == 1) return base;
  if (exponent == 0.5) return apply(Op::Sqrt, {base});
  if (exponent == -0.5 || exponent == -1 || exponent == -2) return 1 / power(base, -exponent);
  const bool multiplies =
      exponent > 1 && exponent <= kMaxMultipliedExponent && exponent == std::floor(exponent);
  if (!multiplies && is_float(base.type().dtype)) return apply(Op::Pow, {base, base.like(exponent)});
  const Expr half = power(base, std::floor(exponent / 2));
  return std::fmod(exponent, 2) == 0 ? half * half : half * half * base;
}

Expr at_least(Expr x, Expr bound) { return bounded(x, bound, x < bound); }

Expr at_most(Expr x, Expr bound) { return bounded(x, bound, x > bound); }

Expr replace(Expr x, double value, double replacement) {
  return select(eq(x, x.like(value)), x.like(replacement), x);
}

Expr floor(Expr x) { return is_float(x.type().dtype) ? apply(Op::Floor, {x}) : x; }

Expr ceil(Expr x) { return -floor(-x); }

Expr trunc(Expr x) { return select(x < 0, ceil(x), floor(x)); }

Expr detached(Expr x) { return is_float(x.type().dtype) && !x.is(Op::Const) ? apply(Op::Detach, {x}) : x; }

Expr numeric(Expr x) { return x.type().dtype == DType::Bool ? cast(x, DType::I32) : x; }

Expr positions(Expr like, int64_t axis) {
  const Type& type = like.type();
  Shape shape(type.shape.size(), 1);
  shape[axis] = type.shape[axis];
  return broadcast(like.builder->add(Op::Iota, {DType::I64, shape, type.domain}), type.shape);
}

Expr reduce_axes(Op op, Expr x, const Ints& axes) {
  for (const int64_t axis : axes) x = row_reduce(op, x, axis);
  return x;
}

Expr drop_axes(Expr x, const Ints& axes) {
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(x.type().shape); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(x.type().shape[axis]);
  }
  return reshape(x, shape);
}

Expr unsqueeze(Expr x, int64_t axis) {
  Shape shape = x.type().shape;
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Expr pick(Expr x, int64_t axis, int64_t index) {
  const int64_t length = x.type().shape[axis];
  if (index < -length || index >= length) {
    refuse("index {} is out of range for axis {} of the shape {}", index, axis, show(x.type().shape));
  }
  return drop_axes(slice(x, axis, index < 0 ? index + length : index, 1), {axis});
}

Expr element_at(Expr x, int64_t axis, Expr index) {
  const Expr chosen = eq(positions(x, axis), broadcast(index, x.type().shape));
  return cast(row_reduce(Op::RowSum, guard(chosen, numeric(x)), axis), x.type().dtype);
}

Expr join_along(Context& context, const Tensors& parts, int64_t axis) {
  const auto cross_section = [&](Shape shape) {
    if (axis < std::ssize(shape)) shape[axis] = 0;
    return shape;
  };
  Domain domain = Domain::Shared;
  for (const Tensor& part : parts) {
    if (cross_section(part.shape()) != cross_section(parts[0].shape())) {
      refuse("cannot join the shapes {} and {} along axis {}; their other axes must match",
             show(parts[0].shape()), show(part.shape()), axis);
    }
    domain = finer(domain, part.expr.type().domain);
  }
  const DType dtype = result_dtype(context, parts);
  Exprs conformed;
  for (const Tensor& part : parts) conformed.push_back(promote(context, part, {dtype, part.shape(), domain}));
  return concat(conformed, axis);
}

}  // namespace vicinal::frontend
