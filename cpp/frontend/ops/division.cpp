// Quotients and remainders. Integers and Python's own numbers raise for a zero divisor, and floating tensors
// do not.
#include "frontend/convert.h"
#include "frontend/ops/formulas.h"
#include "frontend/ops/operands.h"
#include "frontend/promotion.h"

namespace vicinal::frontend {
namespace {

Expr quotient(Expr a, Expr b) { return a / b; }

Expr truncated_quotient(Expr a, Expr b) { return is_float(a.type().dtype) ? trunc(a / b) : a / b; }

/// It has the sign of `a`.
Expr truncated_remainder(Expr a, Expr b) {
  return is_float(a.type().dtype) ? apply(Op::Fmod, {a, b}) : a - a / b * b;
}

/// Whether a division that leaves `rest` was truncated upwards.
Expr overshoots(Expr rest, Expr b) { return ne(rest, rest.like(0)) & ((rest < 0) ^ (b < 0)); }

/// It has the sign of `b`.
Expr floored_remainder(Expr a, Expr b) {
  const Expr rest = truncated_remainder(a, b);
  return select(overshoots(rest, b), rest + b, rest);
}

Expr floored_quotient(Expr a, Expr b) {
  a = detached(a);
  b = detached(b);
  const Expr rest = truncated_remainder(a, b);
  const Expr excess = retype(overshoots(rest, b), a.type().dtype);
  if (!is_float(a.type().dtype)) return a / b - excess;
  // `floor(a / b)` would give 10 for 1 // 0.1. This quotient is whole but for rounding, so take the nearest.
  const Expr nearly = (a - rest) / b - excess;
  const Expr below = floor(nearly);
  return select(eq(b, b.like(0)), a / b, select(nearly - below > 0.5, below + 1, below));
}

Value divide(const Call& call, Promotion promotion, Expr (*formula)(Expr, Expr)) {
  const Tensors operands = operands_of(call, {"input", "other"});
  const bool weak = all_weak(operands);
  const DType dtype = working_dtype(call, operands, promotion);
  const Expr divisor = operands[1].expr;
  if ((weak || !is_float(dtype)) && (!divisor.is(Op::Const) || divisor.is_constant(0))) {
    call.context.raise_if(~nonzero(divisor),
                          call.operation.name == "math.fmod" ? Fault::Kind::Value : Fault::Kind::ZeroDivision,
                          "division by zero");
  }
  const Exprs x = unify(call.context, operands, dtype);
  return Tensor{.expr = formula(x[0], x[1]), .weak = weak};
}

Value divide_and_round(Call& call) {
  if (!call.has("rounding_mode")) return divide(call, Promotion::Float, quotient);
  const auto* mode = call["rounding_mode"].as<std::string>();
  if (mode == nullptr || (*mode != "floor" && *mode != "trunc"))
    refuse("there is no such `rounding_mode`; use None, 'floor' or 'trunc'");
  return divide(call, Promotion::Signed, *mode == "floor" ? floored_quotient : truncated_quotient);
}

}  // namespace

void define_division(Table& table) {
  const auto define = [&](std::string_view spellings, Promotion promotion, Expr (*formula)(Expr, Expr)) {
    table.define(
        spellings, "input, other", [=](Call& call) { return divide(call, promotion, formula); }, kFolds);
  };
  define("true_divide operator.truediv", Promotion::Float, quotient);
  define("floor_divide operator.floordiv", Promotion::Signed, floored_quotient);
  define("remainder operator.mod", Promotion::Signed, floored_remainder);
  define("fmod", Promotion::Signed, truncated_remainder);
  define("math.fmod", Promotion::Float, truncated_remainder);
  table.define("div divide", "input, other, *, rounding_mode=None", divide_and_round);
}

}  // namespace vicinal::frontend
