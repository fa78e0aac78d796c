// Elementwise operations. Each is one line: its spellings, its parameters, how they are promoted, and a
// formula on operands that already agree in dtype, shape and domain.
#include <algorithm>
#include <numbers>

#include "frontend/convert.h"
#include "frontend/ops/formulas.h"
#include "frontend/ops/operands.h"
#include "frontend/promotion.h"

namespace vicinal::frontend {
namespace {

Expr exp(Expr x) { return apply(Op::Exp, {x}); }
Expr log(Expr x) { return apply(Op::Log, {x}); }
Expr tanh(Expr x) { return apply(Op::Tanh, {x}); }
Expr sigmoid(Expr x) { return apply(Op::Sigmoid, {x}); }
Expr magnitude(Expr x) { return apply(Op::Abs, {x}); }
/// Halves go to the even neighbour.
Expr round(Expr x) {
  if (!is_float(x.type().dtype)) return x;
  const Expr below = floor(x);
  const Expr rest = x - below;
  return select((rest > 0.5) | (eq(rest, rest.like(0.5)) & ne(floor(below / 2), below / 2)), below + 1,
                below);
}
Expr sign(Expr x) { return retype(x > 0, x.type().dtype) - retype(x < 0, x.type().dtype); }
Expr relu(Expr x) { return select(x <= 0, x.like(0), x); }
Expr hardtanh(Expr x, Expr low, Expr high) { return select(x <= low, low, select(x >= high, high, x)); }

// Where a formula has two branches, the one not taken gets a harmless argument: its infinite derivative
// times a zero gradient would be NaN.
Expr elu(Expr x, Expr alpha) {
  return select(x > 0, x, alpha * apply(Op::Expm1, {select(x > 0, x.like(0), x)}));
}
Expr softplus(Expr x) { return apply(Op::Softplus, {x}); }
Expr softplus_up_to(Expr x, Expr beta, Expr threshold) {
  const Expr smooth = softplus(x * beta) / beta;
  // From here on the curve and its slope round to those of the line anyway.
  const double straight = x.type().dtype == DType::F64 ? 38 : 18;
  if (beta.is_constant(1) && threshold.is(Op::Const) && threshold->constant() >= straight) return smooth;
  return select(x * beta > threshold, x, smooth);
}
Expr logsigmoid(Expr x) { return -softplus(-x); }
Expr selu(Expr x) { return 1.0507009873554805 * elu(x, x.like(1.6732632423543772)); }
Expr mish(Expr x) { return x * tanh(softplus(x)); }

Expr relu6(Expr x) { return hardtanh(x, x.like(0), x.like(6)); }
/// As a product, it shares the choice with its gradient, and lets sums factor out what multiplies it.
Expr leaky_relu(Expr x, Expr slope) { return x * select(x > 0, x.like(1), slope); }

Value prelu(Call& call) {
  const Expr x = call.floats();
  const Expr weight = call.floats("weight");
  const Shape& shape = x.type().shape;
  Shape channels(shape.size(), 1);
  if (shape.size() > 1 && weight.type().elements() != 1) channels[1] = shape[1];
  if (ir::elements_of(channels) != weight.type().elements()) {
    refuse(
        "`prelu` has {} slopes, which go along axis 1, but the shape is {}; use `unsqueeze(0)` to add a "
        "batch axis",
        weight.type().elements(), show(shape));
  }
  return compute(call, {{x}, {reshape(weight, channels)}}, Promotion::Float, leaky_relu);
}

Value glu(Call& call) {
  const Expr x = call.floats();
  const int64_t axis = call.axis("dim", x.type().shape.size());
  const int64_t half = x.type().shape[axis] / 2;
  if (x.type().shape[axis] % 2 != 0)
    refuse("`glu` halves axis {} of the shape {}; use an axis of even length", axis, show(x.type().shape));
  return slice(x, axis, 0, half) * sigmoid(slice(x, axis, half, half));
}

/// `add` and `sub`, which may scale their second operand.
Implementation scaled(Promotion promotion, Op op) {
  return [=](Call& call) {
    if (!call.has("alpha")) return compute(call, operands_of(call, {"input", "other"}), promotion, op);
    const Value other = invoke(call.context, "operator.mul", {call["other"], call["alpha"]});
    return compute(call, {call.operand("input"), to_operand(call.context, other)}, promotion, op);
  };
}

Value gelu(Call& call) {
  const Expr x = call.floats();
  if (call["approximate"] == Value(std::string("none")))
    return 0.5 * x * (1 + apply(Op::Erf, {x * (1 / std::numbers::sqrt2)}));
  if (call["approximate"] != Value(std::string("tanh"))) refuse("`approximate` must be 'none' or 'tanh'");
  return 0.5 * x * (1 + tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * (x * x * x))));
}

Value pow(Call& call) {
  Context& context = call.context;
  Tensors operands = operands_of(call, {"input", "exponent"});
  if (call["exponent"].is<HostInt>()) operands[1] = to_tensor(context, pinned(context, call["exponent"]));
  const bool weak = all_weak(operands);
  const bool known = operands[1].expr.is(Op::Const);
  const bool natural = known && operands[1].expr->constant() >= 0;
  const bool floating = call.operation.name == "math.pow" || (weak && known && !natural);
  const DType dtype = floating ? DType::F64 : std::max(result_dtype(context, operands), DType::I32);
  if (!is_float(dtype) && !natural) {
    refuse("an integer's exponent must be a constant that is not negative; convert the base with `.float()`");
  }
  const Exprs x = unify(context, operands, dtype);
  if (weak && !natural && (!x[0].is(Op::Const) || x[0].is_constant(0))) {
    context.raise_if(eq(x[0], x[0].like(0)) & (x[1] < 0),
                     call.operation.name == "math.pow" ? Fault::Kind::Value : Fault::Kind::ZeroDivision,
                     "zero cannot be raised to a negative power");
  }
  return Tensor{.expr = known ? power(x[0], x[1]->constant()) : apply(Op::Pow, x), .weak = weak};
}

using Limit = Expr (*)(Expr x, Expr bound);

template <Limit kAtLeast, Limit kAtMost>
Value clamp_with(Call& call) {
  if (call.has("min") && call.has("max")) {
    return compute(call, operands_of(call), Promotion::Signed,
                   [](Expr x, Expr low, Expr high) { return kAtMost(kAtLeast(x, low), high); });
  }
  if (call.has("min")) return compute(call, operands_of(call, {"input", "min"}), Promotion::Signed, kAtLeast);
  if (!call.has("max")) refuse("`clamp` needs `min` or `max`");
  return compute(call, operands_of(call, {"input", "max"}), Promotion::Signed, kAtMost);
}

template <Limit kLimit>
Expr flat_at_tie(Expr x, Expr bound) {
  return kLimit(select(eq(x, bound), bound, x), bound);
}

template <Op kOp>
Expr shared_at_tie(Expr x, Expr bound) {
  return apply(kOp, {x, bound});
}

/// Its gradient at a bound is that of the installed PyTorch.
Value clamp(Call& call) {
  if (std::get<bool>(call.context.host.fold("vicinal._host:clamp_favours_its_input", {})))
    return clamp_with<at_least, at_most>(call);
  if (call["min"].is_tensor() || call["max"].is_tensor())
    return clamp_with<shared_at_tie<Op::Max>, shared_at_tie<Op::Min>>(call);
  return clamp_with<flat_at_tie<at_least>, flat_at_tie<at_most>>(call);
}

Expr mask(const Call& call, std::string_view name) {
  const Expr condition = call.operand(name).expr;
  if (condition.type().dtype != DType::Bool) {
    refuse("`{}` must be boolean, not {}; compare it, as in `x != 0`", name, show(condition.type().dtype));
  }
  return condition;
}

Value choose(Call& call) {
  const Expr condition = mask(call, "condition");
  Tensors choices{call.operand("input"), call.operand("other")};
  if (all_weak(choices) && is_float(result_dtype(call.context, choices))) {
    choices[0] = {cast(choices[0].expr, default_float(call.context))};
  }
  return where(call.context, condition, choices[0], choices[1]).expr;
}

Value masked_fill(Call& call) {
  const Tensor x{call.tensor()};
  const Expr condition = mask(call, "mask");
  const Tensor fill = call.operand("value");
  if (!fill.shape().empty()) refuse("`masked_fill` fills with one number; use `torch.where` for a row");
  return where(call.context, condition, {conform(call.context, fill.expr, fill.expr.type().with(x.dtype()))},
               x)
      .expr;
}

Value invert(Call& call) {
  // On Python's own booleans, `~` is an integer's.
  const Tensors operands = operands_of(call);
  return compute(call, operands,
                 operands[0].weak && !is_float(operands[0].dtype()) ? Promotion::Signed : Promotion::Bits,
                 Op::Not);
}

}  // namespace

void define_elementwise(Table& table) {
  using enum Promotion;
  const auto define = [&](std::string_view spellings, std::string_view signature, Promotion promotion,
                          Formula formula) {
    table.define(spellings, signature, elementwise(promotion, formula), kFolds);
  };
  const auto unary = [&](std::string_view spellings, Promotion promotion, Formula formula) {
    define(spellings, "input", promotion, formula);
  };
  const auto binary = [&](std::string_view spellings, Promotion promotion, Formula formula) {
    define(spellings, "input, other", promotion, formula);
  };

  table.define("add operator.add", "input, other, *, alpha=None", scaled(Number, Op::Add), kFolds);
  table.define("sub subtract operator.sub", "input, other, *, alpha=None", scaled(Signed, Op::Sub), kFolds);
  binary("mul multiply operator.mul", Number, Op::Mul);
  binary("maximum", Number, Op::Max);
  binary("minimum", Number, Op::Min);
  binary("atan2 arctan2 math.atan2", Float, Op::Atan2);
  unary("neg negative operator.neg", Signed, Op::Neg);
  unary("operator.pos", Signed, [](Expr x) { return x; });
  unary("abs absolute builtins.abs", Signed, Op::Abs);
  unary("sign sgn", Signed, sign);
  unary("floor", Signed, floor);
  unary("ceil", Signed, ceil);
  unary("trunc", Signed, trunc);
  unary("round", Signed, round);
  unary("square", Signed, [](Expr x) { return x * x; });
  unary("reciprocal", Float, [](Expr x) { return 1 / x; });
  unary("sqrt", Float, Op::Sqrt);
  unary("rsqrt", Float, [](Expr x) { return power(x, -0.5); });
  unary("exp math.exp", Float, Op::Exp);
  unary("expm1 torch.special.expm1 math.expm1", Float, Op::Expm1);
  unary("log", Float, Op::Log);
  unary("log1p torch.special.log1p", Float, Op::Log1p);
  unary("log2", Float, [](Expr x) { return log(x) / std::numbers::ln2; });
  unary("log10", Float, [](Expr x) { return log(x) / std::numbers::ln10; });
  unary("sin math.sin", Float, Op::Sin);
  unary("cos math.cos", Float, Op::Cos);
  unary("tan math.tan", Float, [](Expr x) { return apply(Op::Sin, {x}) / apply(Op::Cos, {x}); });
  unary("asin arcsin", Float, [](Expr x) { return apply(Op::Atan2, {x, power((1 - x) * (1 + x), 0.5)}); });
  unary("acos arccos", Float, Op::Acos);
  unary("atan arctan math.atan", Float, [](Expr x) { return apply(Op::Atan2, {x, x.like(1)}); });
  unary("sinh math.sinh", Float,
        [](Expr x) { return 0.5 * (apply(Op::Expm1, {x}) - apply(Op::Expm1, {-x})); });
  unary("cosh math.cosh", Float, [](Expr x) { return 0.5 * (exp(x) + exp(-x)); });
  unary("deg2rad math.radians", Float, [](Expr x) { return x * (std::numbers::pi / 180); });
  unary("rad2deg math.degrees", Float, [](Expr x) { return x * (180 / std::numbers::pi); });
  unary("tanh F.tanh math.tanh", Float, Op::Tanh);
  unary("erf torch.special.erf math.erf", Float, Op::Erf);
  define("lerp", "input, end, weight", Float, [](Expr a, Expr b, Expr t) {
    return select(magnitude(t) < 0.5, a + t * (b - a), b - (b - a) * (1 - t));
  });
  table.define("clamp_min", "input, min",
               [](Call& call) { return invoke(call.context, "torch.clamp", {call["input"], call["min"]}); });
  table.define("clamp_max", "input, max", [](Call& call) {
    return invoke(call.context, "torch.clamp", {call["input"], None{}, call["max"]});
  });
  table.define("clamp clip", "input, min=None, max=None", clamp);
  table.define("pow operator.pow builtins.pow math.pow", "input, exponent", pow, kFolds);

  binary("eq operator.eq", Compare, Op::Eq);
  binary("ne not_equal operator.ne", Compare, Op::Ne);
  binary("lt less operator.lt", Compare, Op::Lt);
  binary("le less_equal operator.le", Compare, Op::Le);
  binary("gt greater operator.gt", Compare, [](Expr a, Expr b) { return a > b; });
  binary("ge greater_equal operator.ge", Compare, [](Expr a, Expr b) { return a >= b; });
  unary("isnan math.isnan", Float, [](Expr x) { return ne(x, x); });
  unary("isinf math.isinf", Float, [](Expr x) { return eq(magnitude(x), x.like(kInfinity)); });
  unary("isfinite math.isfinite", Float, [](Expr x) { return magnitude(x) < kInfinity; });
  binary("bitwise_and operator.and_", Bits, Op::And);
  binary("bitwise_or operator.or_", Bits, Op::Or);
  binary("bitwise_xor operator.xor", Bits, Op::Xor);
  binary("logical_and", Logical, Op::And);
  binary("logical_or", Logical, Op::Or);
  binary("logical_xor", Logical, Op::Xor);
  unary("logical_not", Logical, Op::Not);
  table.define("bitwise_not operator.invert", "input", invert, kFolds);
  table.define("torch.where", "condition, input, other", choose);
  table.define("Tensor.where", "input, condition, other", choose);
  table.define("masked_fill", "input, mask, value", masked_fill);

  unary("relu", Signed, relu);
  unary("sigmoid F.sigmoid torch.special.expit", Float, Op::Sigmoid);
  unary("F.logsigmoid", Float, logsigmoid);
  unary("F.tanhshrink", Float, [](Expr x) { return x - tanh(x); });
  unary("F.softsign", Float, [](Expr x) { return x / (magnitude(x) + 1); });
  define("F.relu", "input, inplace=False", Signed, relu);
  define("F.relu6", "input, inplace=False", Signed, relu6);
  define("F.hardsigmoid", "input, inplace=False", Float, [](Expr x) { return relu6(x + 3) / 6; });
  define("F.hardswish", "input, inplace=False", Float, [](Expr x) { return x * relu6(x + 3) / 6; });
  define("F.hardtanh", "input, min_val=-1.0, max_val=1.0, inplace=False", Float, hardtanh);
  define("F.leaky_relu", "input, negative_slope=0.01, inplace=False", Float, leaky_relu);
  define("F.elu", "input, alpha=1.0, inplace=False", Float, elu);
  define("F.celu torch.celu", "input, alpha=1.0, inplace=False", Float,
         [](Expr x, Expr alpha) { return select(x > 0, x, elu(x / alpha, alpha)); });
  define("F.selu torch.selu", "input, inplace=False", Float, selu);
  define("F.silu", "input, inplace=False", Float, [](Expr x) { return x * sigmoid(x); });
  define("F.mish", "input, inplace=False", Float, mish);
  define("F.threshold", "input, threshold, value, inplace=False", Float,
         [](Expr x, Expr limit, Expr value) { return select(x <= limit, value, x); });
  define("F.hardshrink", "input, lambd=0.5", Float,
         [](Expr x, Expr limit) { return select(magnitude(x) <= limit, x.like(0), x); });
  define("F.softshrink", "input, lambd=0.5", Float,
         [](Expr x, Expr limit) { return select(magnitude(x) <= limit, x.like(0), x - sign(x) * limit); });
  define("F.softplus", "input, beta=1.0, threshold=20.0", Float, softplus_up_to);
  table.define("F.gelu", "input, approximate='none'", gelu);
  table.define("prelu", "input, weight", prelu);
  table.define("F.glu", "input, dim=-1", glu);
}

}  // namespace vicinal::frontend
