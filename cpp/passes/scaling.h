#pragma once

#include <functional>
#include <optional>

#include "ir/conditions.h"

namespace vicinal::passes {

/// A node that treats every element of one argument alike, and so commutes with a matrix product.
struct Scaling {
  size_t arg;
  /// Does the same to a row of any shape.
  std::function<ir::Expr(ir::Expr)> apply;
  /// Where the argument is used, if not everywhere.
  ir::Expr condition{};
};

/// A negation, a guard, or a multiplication or division by a scalar.
inline std::optional<Scaling> as_scaling(ir::Expr x) {
  using namespace ir;
  if (x.is(Op::Neg)) return Scaling{0, std::negate<>()};
  if (const auto guarded = as_guard(x)) {
    return Scaling{guarded->value == x.arg(1) ? 1U : 2U, std::bind_front(guard, guarded->condition),
                   guarded->condition};
  }
  for (size_t arg = 0; arg < (x.is(Op::Mul) ? 2U : x.is(Op::Div) ? 1U : 0U); ++arg) {
    const Expr scale = x.arg(1 - arg);
    if (!scale.is(Op::Const) && !as_scalar(scale)) continue;
    return Scaling{arg, [op = x->op, scale](Expr row) {
                     return apply(op,
                                  {row, scale.is(Op::Const) ? row.like(scale->constant())
                                                            : broadcast(as_scalar(scale), row.type().shape)});
                   }};
  }
  return std::nullopt;
}

}  // namespace vicinal::passes
