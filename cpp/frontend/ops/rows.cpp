// Reductions and normalisations along a row's own axes.
#include <algorithm>
#include <numeric>

#include "frontend/convert.h"
#include "frontend/ops/formulas.h"
#include "frontend/promotion.h"

namespace vicinal::frontend {
namespace {

Ints last_axes(size_t rank, size_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), rank - count);
  return axes;
}

/// The axes that `dim` names, outermost first; all of them if it names none.
Ints axes_of(const Call& call, Expr x) {
  const size_t rank = x.type().shape.size();
  Ints axes = call.has("dim") ? call.integers("dim") : Ints{};
  // PyTorch lets a 0-d tensor have an axis 0.
  for (int64_t& axis : axes) axis = normalize_axis(axis, std::max<size_t>(rank, 1));
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) refuse("`dim` names an axis twice");
  return axes.empty() || rank == 0 ? last_axes(rank, rank) : axes;
}

/// Removes the reduced axes, unless the call keeps them.
Expr squeezed(const Call& call, Expr reduced, const Ints& axes) {
  return call.flag("keepdim") ? reduced : drop_axes(reduced, axes);
}

Expr input_as_asked(const Call& call) {
  return call.has("dtype") ? cast(call.tensor(), to_dtype(call["dtype"])) : call.tensor();
}

Expr floats_as_asked(const Call& call) {
  const Expr x = input_as_asked(call);
  if (!is_float(x.type().dtype))
    refuse("`{}` needs floats, not {}; convert with `.float()`", call.operation.name, show(x.type().dtype));
  return x;
}

double count_along(Expr x, const Ints& axes) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(x.type().shape[axis]);
  return count;
}

Expr spread(Expr reduced, Expr over) { return broadcast(reduced, over.type().shape); }
Expr sum_along(Expr x, const Ints& axes) { return reduce_axes(Op::RowSum, x, axes); }
Expr mean_along(Expr x, const Ints& axes) { return sum_along(x, axes) / count_along(x, axes); }
Expr centered(Expr x, const Ints& axes) { return x - spread(mean_along(x, axes), x); }

Expr extreme_along(Op op, Expr x, const Ints& axes) {
  if (count_along(x, axes) == 0)
    refuse("an empty axis of the shape {} has no maximum or minimum", show(x.type().shape));
  return cast(reduce_axes(op, numeric(x), axes), x.type().dtype);
}

/// A root whose derivatives at zero are zero.
Expr root(Expr x, double degree) {
  return select(eq(x, x.like(0)), x.like(0), power(replace(x, 0, 1), 1 / degree));
}

Expr norm_along(const Call& call, std::string_view order, Expr x, const Ints& axes) {
  const bool euclidean = !call.has(order) || call[order] == Value(std::string("fro"));
  const Expr given = to_tensor(call.context, euclidean ? Value(2.0) : pinned(call.context, call[order])).expr;
  if (!given.is(Op::Const))
    refuse(
        "the order of a norm shapes the code, so it must be an integer or a float literal; write "
        "`a.abs().pow(p).sum() ** (1 / p)`");
  const double p = given->constant();
  if (p == 2) return root(sum_along(x * x, axes), 2);
  if (p == 0) return sum_along(retype(nonzero(x), x.type().dtype), axes);
  const Expr size = apply(Op::Abs, {x});
  if (p == 1) return sum_along(size, axes);
  if (std::abs(p) == kInfinity) return extreme_along(p > 0 ? Op::RowMax : Op::RowMin, size, axes);
  if (!(p > 1))
    refuse(
        "a norm's order must be 0, infinite, or at least 1, not {}; write `a.abs().pow(p).sum() ** (1 / p)`",
        p);
  return root(sum_along(power(size, p), axes), p);
}

/// A parameter such as `eps` or `weight`, combined with `x` as the operator would.
Expr combine(const Call& call, Expr (*op)(Expr, Expr), Expr x, const Tensor& other) {
  const Exprs pair = unify(call.context, {Tensor{x}, other}, x.type().dtype);
  return op(pair[0], pair[1]);
}
Expr plus(Expr a, Expr b) { return a + b; }
Expr times(Expr a, Expr b) { return a * b; }
Expr over(Expr a, Expr b) { return a / b; }

Value sum_of_row(Call& call) {
  Expr x = input_as_asked(call);
  const DType dtype = call.has("dtype") || is_float(x.type().dtype) ? x.type().dtype : DType::I64;
  x = numeric(cast(x, dtype));
  const Ints axes = axes_of(call, x);
  return squeezed(call, cast(sum_along(x, axes), dtype), axes);
}

Value mean_of_row(Call& call) {
  const Expr x = floats_as_asked(call);
  const Ints axes = axes_of(call, x);
  return squeezed(call, mean_along(x, axes), axes);
}

Expr variance_of_row(Call& call) {
  if (call["dim"].is<bool>()) refuse("a flag stands where `dim` does; write `unbiased=...`");
  const Expr x = call.floats();
  const Ints axes = axes_of(call, x);
  const int64_t unbiased = !call.has("unbiased") || call.flag("unbiased") ? 1 : 0;
  const auto correction = static_cast<double>(call.has("correction") ? call.integer("correction") : unbiased);
  const Expr d = centered(x, axes);
  return squeezed(call, sum_along(d * d, axes) / std::max(count_along(x, axes) - correction, 0.0), axes);
}

/// The index of the first element that equals the extreme, or is NaN.
Expr winner(Op op, Expr x, int64_t axis) {
  x = numeric(x);
  const Expr index = positions(x, axis);
  const Expr wins = eq(x, spread(extreme_along(op, x, {axis}), x)) | ne(x, x);
  return row_reduce(Op::RowMin, select(wins, index, index.like(static_cast<double>(x.type().shape[axis]))),
                    axis);
}

template <Op kOp>
Value extreme_of_row(Call& call) {
  const Expr x = call.tensor();
  const Ints axes = axes_of(call, x);
  return squeezed(call, extreme_along(kOp, x, axes), axes);
}

template <Op kOp>
Value arg_extreme_of_row(Call& call) {
  const Expr x = call.tensor();
  if (call.has("dim") && !x.type().shape.empty()) {
    const int64_t axis = call.axis("dim", x.type().shape.size());
    return squeezed(call, winner(kOp, x, axis), {axis});
  }
  return reshape(winner(kOp, reshape(x, {x.type().elements()}), 0),
                 Shape(call.flag("keepdim") ? x.type().shape.size() : 0, 1));
}

/// `max(x)`, `max(x, other)` or `max(x, dim)`, whose gradient goes to the index that it reports.
template <Op kOp>
Value max_or_min(Call& call) {
  if (call.has("other") || call["dim"].is_tensor()) {
    return invoke(call.context, kOp == Op::RowMax ? "torch.maximum" : "torch.minimum",
                  {call["input"], call[call.has("other") ? "other" : "dim"]});
  }
  if (!call.has("dim")) return extreme_of_row<kOp>(call);
  const Expr x = call.tensor();
  const int64_t axis = call.axis("dim", x.type().shape.size());
  const Expr index = winner(kOp, x, axis);
  const Expr value = element_at(x, axis, index);
  return call.context.collect(Collection::Kind::Tuple,
                              {squeezed(call, value, {axis}), squeezed(call, index, {axis})},
                              {std::string("values"), std::string("indices")});
}

template <bool kAll>
Value any_or_all_of_row(Call& call) {
  const Expr x = nonzero(call.tensor());
  const Ints axes = axes_of(call, x);
  const Expr hits = sum_along(numeric(kAll ? ~x : x), axes);
  return squeezed(call, kAll ? eq(hits, hits.like(0)) : hits > 0, axes);
}

Implementation norm(std::string_view order) {
  return [order](Call& call) -> Value {
    const Expr x = floats_as_asked(call);
    const Ints axes = axes_of(call, x);
    if (call.operation.name == "torch.linalg.norm" && call.has(order) && axes.size() > 1) {
      refuse("kernels have no matrix norms; use `torch.linalg.vector_norm`");
    }
    return squeezed(call, norm_along(call, order, x, axes), axes);
  };
}

/// `x` less its maximum, which cancels in every result and so needs no gradient.
std::pair<Expr, Ints> shifted(const Call& call) {
  if (!call.has("dim"))
    refuse("`{}` needs `dim`; to normalise over a vertex's edges, use `vc.softmax`", call.operation.name);
  const Expr x = floats_as_asked(call);
  const Ints axes = axes_of(call, x);
  return {x - spread(reduce_axes(Op::RowMax, apply(Op::Detach, {x}), axes), x), axes};
}

Value softmax_of_row(Call& call) {
  const auto [x, axes] = shifted(call);
  const Expr p = apply(Op::Exp, {x});
  return p / spread(sum_along(p, axes), p);
}

Value log_softmax(Call& call) {
  const auto [x, axes] = shifted(call);
  return x - spread(apply(Op::Log, {sum_along(apply(Op::Exp, {x}), axes)}), x);
}

Value logsumexp_of_row(Call& call) {
  const Expr x = call.floats();
  const Ints axes = axes_of(call, x);
  const Expr shift =
      replace(replace(reduce_axes(Op::RowMax, apply(Op::Detach, {x}), axes), kInfinity, 0), -kInfinity, 0);
  return squeezed(call, apply(Op::Log, {sum_along(apply(Op::Exp, {x - spread(shift, x)}), axes)}) + shift,
                  axes);
}

Expr unit(const Call& call, Expr x) {
  const Expr length =
      combine(call, at_least, norm_along(call, "p", x, axes_of(call, x)), call.operand("eps"));
  return combine(call, over, x, Tensor{length});
}

Value cosine_similarity(Call& call) {
  const Tensors operands{{call.floats("x1")}, {call.floats("x2")}};
  const Exprs x = unify(call.context, operands, result_dtype(call.context, operands));
  const Ints axes = axes_of(call, x[0]);
  return drop_axes(sum_along(unit(call, x[0]) * unit(call, x[1]), axes), axes);
}

template <bool kCenters>
Value normalization(Call& call) {
  Expr x = call.floats();
  const Shape& shape = x.type().shape;
  const Shape normalized = call.integers("normalized_shape");
  if (normalized.size() > shape.size() ||
      !std::equal(normalized.rbegin(), normalized.rend(), shape.rbegin())) {
    refuse("`normalized_shape` is {}, but the input's shape {} does not end with that", show(normalized),
           show(shape));
  }
  const Ints axes = last_axes(shape.size(), normalized.size());
  if (kCenters) x = centered(x, axes);
  const double epsilon = x.type().dtype == DType::F64 ? std::numeric_limits<double>::epsilon()
                                                      : std::numeric_limits<float>::epsilon();
  const Tensor eps = call.has("eps") ? call.operand("eps") : to_tensor(call.context, epsilon);
  x = combine(call, times, x, Tensor{power(combine(call, plus, mean_along(x * x, axes), eps), -0.5)});
  for (const auto& [name, op] : {std::pair{"weight", &times}, {"bias", &plus}}) {
    if (!call.has(name)) continue;
    const Tensor parameter = call.operand(name);
    if (parameter.shape() != normalized)
      refuse("`{}` has shape {}, not {}", name, show(parameter.shape()), show(normalized));
    x = combine(call, op, x, parameter);
  }
  return x;
}

Value batch_norm(Call& call) {
  if (call.flag("training") || !call.has("running_mean") || !call.has("running_var")) {
    refuse("a kernel sees one row, so it has no batch statistics; call `.eval()`, or normalise outside it");
  }
  Expr x = call.floats();
  const size_t rank = x.type().shape.size();
  Shape channels(rank, 1);
  channels[1] = x.type().shape[normalize_axis(1, rank)];
  const auto per_channel = [&](std::string_view name) {
    const Expr given = call.floats(name);
    if (given.type().elements() != channels[1])
      refuse("`{}` has shape {}, but the input has {} channels", name, show(given.type().shape), channels[1]);
    return reshape(given, channels);
  };
  const Expr scale = power(combine(call, plus, per_channel("running_var"), call.operand("eps")), -0.5);
  x = combine(call, times, combine(call, plus, x, {-per_channel("running_mean")}), {scale});
  if (call.has("weight")) x = combine(call, times, x, {per_channel("weight")});
  return call.has("bias") ? combine(call, plus, x, {per_channel("bias")}) : x;
}

}  // namespace

void define_row_reductions(Table& table) {
  constexpr std::string_view kAlong = "input, dim=None, keepdim=False";
  constexpr std::string_view kAlongAs = "input, dim=None, keepdim=False, *, dtype=None";
  constexpr std::string_view kSpread = "input, dim=None, unbiased=None, keepdim=False, *, correction=None";
  constexpr std::string_view kSoftmax = "input, dim=None, dtype=None";
  constexpr std::string_view kFunctionalSoftmax = "input, dim=None, _stacklevel=3, dtype=None";
  table.define("sum", kAlongAs, sum_of_row);
  table.define("mean", kAlongAs, mean_of_row);
  table.define("var", kSpread, variance_of_row);
  table.define("std", kSpread, [](Call& call) { return root(variance_of_row(call), 2); });
  table.define("amax", kAlong, extreme_of_row<Op::RowMax>);
  table.define("amin", kAlong, extreme_of_row<Op::RowMin>);
  table.define("argmax", kAlong, arg_extreme_of_row<Op::RowMax>);
  table.define("argmin", kAlong, arg_extreme_of_row<Op::RowMin>);
  table.define("max", "input, dim=None, keepdim=False, *, other=None", max_or_min<Op::RowMax>);
  table.define("min", "input, dim=None, keepdim=False, *, other=None", max_or_min<Op::RowMin>);
  table.define("any", kAlong, any_or_all_of_row<false>);
  table.define("all", kAlong, any_or_all_of_row<true>);
  table.define("logsumexp torch.special.logsumexp", "input, dim, keepdim=False", logsumexp_of_row);
  table.define("norm", "input, p=None, dim=None, keepdim=False, *, dtype=None", norm("p"));
  table.define("torch.linalg.norm torch.linalg.vector_norm",
               "input, ord=None, dim=None, keepdim=False, *, dtype=None", norm("ord"));
  table.define("softmax torch.special.softmax", kSoftmax, softmax_of_row);
  table.define("F.softmax", kFunctionalSoftmax, softmax_of_row);
  table.define("F.softmin", kFunctionalSoftmax, [](Call& call) {
    return invoke(call.context, "torch.softmax",
                  {invoke(call.context, "torch.neg", {call["input"]}), call["dim"], call["dtype"]});
  });
  table.define("log_softmax torch.special.log_softmax", kSoftmax, log_softmax);
  table.define("F.log_softmax", kFunctionalSoftmax, log_softmax);
  table.define("F.normalize", "input, p=2.0, dim=1, eps=1e-12",
               [](Call& call) { return unit(call, call.floats()); });
  table.define("F.cosine_similarity", "x1, x2, dim=1, eps=1e-8", cosine_similarity);
  table.define("F.layer_norm torch.layer_norm", "input, normalized_shape, weight=None, bias=None, eps=1e-5",
               normalization<true>);
  table.define(
      "F.batch_norm",
      "input, running_mean, running_var, weight=None, bias=None, training=False, momentum=0.1, eps=1e-5",
      batch_norm);
  table.define("F.rms_norm torch.rms_norm", "input, normalized_shape, weight=None, eps=None",
               normalization<false>);
}

}  // namespace vicinal::frontend
