// The functions on Python's own numbers that differ from PyTorch's, or that it lacks.
#include "frontend/convert.h"
#include "frontend/ops/formulas.h"
#include "frontend/ops/operands.h"
#include "frontend/promotion.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

using Unary = Expr (*)(Expr);

/// PyTorch's function of this name on a Python float, which raises where `is_outside` its domain.
Value within_domain(const Call& call, const Value& argument, std::string_view name, Unary is_outside) {
  Context& context = call.context;
  const Expr x = cast(to_number(context, argument).expr, DType::F64);
  context.raise_if(is_outside(x), Fault::Kind::Value, "math domain error");
  return to_number(context, invoke(context, fmt::format("torch.{}", name), {context.stamp({x})}));
}

Expr is_not_positive(Expr x) { return x <= 0; }
Expr exceeds_one(Expr x) { return apply(Op::Abs, {x}) > 1; }

Value logarithm(Call& call) {
  Value natural = within_domain(call, call["x"], "log", is_not_positive);
  if (!call.has("base")) return natural;
  return invoke(call.context, "operator.truediv",
                {natural, invoke(call.context, "math.log", {call["base"]})});
}

/// `math`'s roundings give integers.
Implementation to_python_integer(Unary round) {
  return [round](Call& call) -> Value {
    return number(cast(round(to_number(call.context, call["x"]).expr), DType::I64));
  };
}

/// Scaled by the largest coordinate, so that the squares neither overflow nor vanish.
Value hypotenuse(Call& call) {
  Context& context = call.context;
  Tensors sides{to_tensor(context, 0.0)};
  for (const Value& side : items_of(context, call["coordinates"])) sides.push_back(to_number(context, side));
  const Exprs x = unify(context, sides, DType::F64);
  Expr scale = x[0];
  for (const Expr side : x) scale = apply(Op::Max, {scale, apply(Op::Abs, {side})});
  scale = replace(replace(scale, 0, 1), kInfinity, 1);
  Expr total = x[0];
  for (const Expr side : x) total = total + power(side / scale, 2);
  return number(scale * power(total, 0.5));
}

Expr with_sign_of(Expr x, Expr model) {
  const Expr size = apply(Op::Abs, {x});
  return select((model < 0) | (1 / model < 0), -size, size);
}

Value product(Call& call) {
  Value total = call["start"];
  for (const Value& item : items_of(call.context, call["iterable"]))
    total = invoke(call.context, "operator.mul", {total, item});
  return total;
}

Implementation only_on_constants(std::string_view advice) {
  return [advice](Call& call) -> Value {
    refuse("`{}` works only on numbers that are known when compiling; {}", call.operation.name, advice);
  };
}

}  // namespace

void define_math(Table& table) {
  const auto partial = [&](std::string_view name, Unary is_outside) {
    table.define(
        fmt::format("math.{}", name), "x",
        [=](Call& call) { return within_domain(call, call["x"], name, is_outside); }, kFolds);
  };
  partial("sqrt", [](Expr x) { return x < 0; });
  partial("log1p", [](Expr x) { return x <= -1; });
  partial("log2", is_not_positive);
  partial("log10", is_not_positive);
  partial("asin", exceeds_one);
  partial("acos", exceeds_one);
  table.define("math.log", "x, base=None", logarithm, kFolds);
  table.define("math.fabs", "x", elementwise(Promotion::Float, Op::Abs), kFolds);
  table.define("math.floor", "x", to_python_integer(floor), kFolds);
  table.define("math.ceil", "x", to_python_integer(ceil), kFolds);
  table.define("math.trunc", "x", to_python_integer(trunc), kFolds);
  table.define("math.hypot", "*coordinates", hypotenuse, kFolds);
  table.define("math.copysign", "x, y", elementwise(Promotion::Float, with_sign_of), kFolds);
  table.define("math.prod", "iterable, *, start=1", product);

  table.define("operator.lshift operator.rshift", "*operands",
               only_on_constants("multiply by a power of two, or use `//`"), kFolds);
  table.define(
      "operator.contains builtins.round math.isqrt math.gcd math.lcm math.factorial math.comb math.perm "
      "math.exp2 math.cbrt math.erfc math.gamma math.lgamma math.asinh math.acosh math.atanh math.ldexp "
      "math.remainder math.isclose",
      "*operands", only_on_constants("compute it outside the kernel"), kFolds);
}

}  // namespace vicinal::frontend
