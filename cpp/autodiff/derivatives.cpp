#include "autodiff/derivatives.h"

#include <numbers>

#include "support/error.h"

namespace vicinal::autodiff {
namespace {

using namespace ir;

Expr indicator(Expr condition, Expr like) { return cast(condition, like.type().dtype); }

/// `chosen` beats `other` for all of `g`, and shares it on a tie, as in `torch.maximum`.
Expr share_of_extreme(Op op, Expr chosen, Expr other, Expr g) {
  const Expr loses = op == Op::Max ? chosen < other : chosen > other;
  return select(loses, g.like(0), select(eq(chosen, other), g * 0.5, g));
}

Expr pull_back_pow(Expr y, size_t index, Expr g) {
  const Expr base = y.arg(0);
  const Expr exponent = y.arg(1);
  // The flat cases are fed harmless arguments, or the next derivative would be zero times infinity.
  if (index == 0)
    return g * exponent * apply(Op::Pow, {base, select(eq(exponent, y.like(0)), y.like(0), exponent - 1)});
  const Expr flat = eq(base, y.like(0)) & (exponent >= 0);
  return g * y * apply(Op::Log, {select(flat, y.like(1), base)});
}

Expr pull_back_elementwise(Expr y, size_t index, Expr g) {
  const Expr x = y.arg(index);
  const auto other = [&] { return y.arg(1 - index); };
  switch (y->op) {
    case Op::Detach:
    case Op::Floor: return {};
    case Op::Neg: return -g;
    case Op::Abs: return g * (indicator(x > 0, x) - indicator(x < 0, x));
    case Op::Sqrt: return g * 0.5 / y;
    case Op::Exp: return g * y;
    case Op::Expm1: return g * (y + 1);
    case Op::Log: return g / x;
    case Op::Log1p: return g / (x + 1);
    case Op::Sigmoid: return g * (y * (1 - y));
    case Op::Softplus: return g * apply(Op::Sigmoid, {x});
    case Op::Tanh: return g * (1 - y * y);
    case Op::Erf: return g * (apply(Op::Exp, {-(x * x)}) * (2 * std::numbers::inv_sqrtpi));
    case Op::Sin: return g * apply(Op::Cos, {x});
    case Op::Cos: return -(g * apply(Op::Sin, {x}));
    case Op::Acos: return -(g / apply(Op::Sqrt, {1 - x * x}));
    case Op::Atan2: {
      const Expr radius2 = x * x + other() * other();
      return g * ((index == 0 ? other() : -other()) / select(eq(radius2, x.like(0)), x.like(1), radius2));
    }
    case Op::Pow: return pull_back_pow(y, index, g);
    case Op::Fmod: return index == 0 ? g : -(g * ((other() - y) / x));
    case Op::Add: return g;
    case Op::Sub: return index == 0 ? g : -g;
    case Op::Mul: return g * other();
    case Op::Div:
      if (index == 1) return -(g * y / x);
      // One reciprocal serves a whole row.
      return other().is(Op::Broadcast) ? g * (1 / other()) : g / other();
    case Op::Min:
    case Op::Max: return share_of_extreme(y->op, x, other(), g);
    case Op::Select: return index == 1 ? select(y.arg(0), g, g.like(0)) : select(y.arg(0), g.like(0), g);
    case Op::Cast: return cast(g, x.type().dtype);
    default: internal_error(fmt::format("`{}` has no derivative", info(y->op).name));
  }
}

Expr sum_to(Expr g, const Shape& shape) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) g = row_reduce(Op::RowSum, g, axis);
  }
  return g;
}

Expr unpermute(Expr g, const Ints& axes) {
  Ints inverse(axes.size());
  for (int64_t axis = 0; axis < std::ssize(axes); ++axis) inverse[axes[axis]] = axis;
  return permute(g, inverse);
}

Expr pad(Expr g, int64_t axis, int64_t start, int64_t total) {
  const auto zeros = [&](int64_t length) {
    Type type = g.type();
    type.shape[axis] = length;
    return g.builder->constant(type, 0);
  };
  return concat({zeros(start), g, zeros(total - start - g.type().shape[axis])}, axis);
}

Expr part_of_concat(Expr y, size_t index, Expr g) {
  const int64_t axis = y->ints[0];
  int64_t start = 0;
  for (size_t part = 0; part < index; ++part) start += y.arg(part).type().shape[axis];
  return slice(g, axis, start, y.arg(index).type().shape[axis]);
}

/// Ties within a row share the gradient evenly, as in `torch.amax`.
Expr spread_over_ties(Expr y, Expr g) {
  const Expr x = y.arg(0);
  const Expr ties = indicator(eq(x, broadcast(y, x.type().shape)), x);
  return broadcast(g / row_reduce(Op::RowSum, ties, y->ints[0]), x.type().shape) * ties;
}

/// The winner is found by id, so the result does not depend on recomputed messages keeping their bits.
Expr send_to_winner(Expr y, Expr g) {
  const Expr x = y.arg(0);
  const Expr winner = reduce(y.is(Op::ReduceMax) ? Op::ArgMax : Op::ArgMin, y->map, x, y.type().domain);
  const Expr edge = x.builder->add(Op::Id, {DType::I32, {}, Domain::Edge});
  return guard(eq(gather(y->map, winner), broadcast(edge, x.type().shape)), gather(y->map, g));
}

}  // namespace

Expr pull_back(Expr y, size_t index, Expr g) {
  const Type& from = y.arg(index).type();
  switch (y->op) {
    case Op::Reshape: return reshape(g, from.shape);
    case Op::Broadcast: return sum_to(g, from.shape);
    case Op::Permute: return unpermute(g, y->ints);
    case Op::Slice: return pad(g, y->ints[0], y->ints[1], from.shape[y->ints[0]]);
    case Op::Concat: return part_of_concat(y, index, g);
    case Op::RowSum: return broadcast(g, from.shape);
    case Op::RowDot: return broadcast(g, from.shape) * y.arg(1 - index);
    case Op::RowMax:
    case Op::RowMin: return spread_over_ties(y, g);
    case Op::Product:
      return index == 0 ? product(g, permute(y.arg(1), {1, 0}), key_of(y))
                        : outer_sum(y.arg(0), g, from.domain, key_of(y));
    case Op::OuterSum: return product(y.arg(1 - index), index == 0 ? permute(g, {1, 0}) : g, key_of(y));
    case Op::Gather: return reduce(Op::ReduceSum, y->map, g, from.domain, key_of(y));
    case Op::ReduceSum: return gather(y->map, g, from.domain, key_of(y));
    case Op::ReduceMax:
    case Op::ReduceMin: return send_to_winner(y, g);
    default: return pull_back_elementwise(y, index, g);
  }
}

}  // namespace vicinal::autodiff
