// Reducers over a vertex's edges. The passes know the algebra of these compositions, not their names.
#include "frontend/convert.h"
#include "frontend/ops/formulas.h"
#include "frontend/promotion.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

/// The terms of a sequence, with the context standing in the loop over them.
class Terms {
 public:
  Terms(Context& context, const Sequence& sequence)
      : context_(context),
        sequence_(sequence),
        loop_(context, sequence),
        term_(to_operand(context, loop_.element())) {}

  /// In this dtype, which is at least an integer.
  Expr as(DType dtype) const {
    return conform(context_, term_.expr,
                   {dtype == DType::Bool ? DType::I64 : dtype, term_.shape(), Domain::Edge});
  }
  Expr numbers() const { return as(term_.dtype()); }
  Expr floats() const { return as(floating_dtype(context_, {term_})); }

  Expr reduce(Op op, Expr x) const { return reduce_kept(context_, op, sequence_, x); }
  Expr per_edge(Expr x) const { return gather(sequence_.map, x); }
  /// Zero at the edges left out, whose values could overflow and put NaN into gradients.
  Expr kept(Expr x) const { return sequence_.filter ? guard(sequence_.filter, x) : x; }
  Expr count() const { return frontend::count(context_, sequence_); }
  Expr mean(Expr x) const {
    const Expr n = count();
    return reduce(Op::ReduceSum, x) /
           broadcast(retype(apply(Op::Max, {n, n.like(1)}), x.type().dtype), x.type().shape);
  }

  /// A result that is a Python number if the terms are.
  Tensor result(Expr x) const { return {.expr = x, .weak = term_.weak, .counts = term_.counts}; }
  Value yield(Expr x) const { return loop_.yield(context_.stamp(result(x))); }
  const Tensor& term() const { return term_; }

 private:
  Context& context_;
  const Sequence& sequence_;
  EdgeLoop loop_;
  Tensor term_;
};

const Sequence& sequence_of(const Call& call) {
  const Value& given = call["sequence"];
  const auto* sequence = given.is_numeric() ? nullptr : iterate(call.context, given).to<const Sequence>();
  if (sequence == nullptr) {
    refuse(
        "this reduces a per-edge sequence, such as `[x[u] for u in v.in_neighbors]`, but got {}; "
        "along a row's axes, use PyTorch's function",
        show(given));
  }
  return *sequence;
}

Value sum(Call& call) {
  Context& context = call.context;
  const Value iterable = iterate(context, call["iterable"]);
  Value total = call["start"];
  const auto* sequence = iterable.to<const Sequence>();
  if (sequence == nullptr) {
    for (const Value& item : items_of(context, iterable))
      total = invoke(context, "operator.add", {total, item});
    return total;
  }
  const Tensor reduced = [&] {
    const Terms terms(context, *sequence);
    return terms.result(terms.reduce(Op::ReduceSum, terms.numbers()));
  }();
  return total == Value(int64_t{0}) ? reduced
                                    : invoke(context, "operator.add", {total, context.stamp(reduced)});
}

/// Python's own `max` and `min`, over a fixed number of single values.
Value extreme_of_items(const Call& call, Op op, const Values& items) {
  Context& context = call.context;
  if (items.empty() && !call.has("default")) refuse("there is nothing to compare; give `default=`");
  Value best = items.empty() ? call["default"] : items[0];
  for (size_t index = 1; index < items.size(); ++index) {
    const Value better =
        invoke(context, op == Op::ReduceMax ? "operator.gt" : "operator.lt", {items[index], best});
    if (better.is<bool>()) {
      best = *better.as<bool>() ? items[index] : best;
    } else if (const Tensor wins = to_tensor(context, better); wins.expr.type().elements() == 1) {
      best = context.stamp(
          where(context, wins.expr, to_operand(context, items[index]), to_operand(context, best)));
    } else {
      refuse(
          "Python's `max` and `min` compare single numbers, and these have shape {}; "
          "use `torch.maximum` or `torch.minimum`",
          show(wins.shape()));
    }
  }
  return best;
}

template <Op kOp>
Value extreme(Call& call) {
  Context& context = call.context;
  const Values given = items_of(context, call["items"]);
  const Value iterable = given.size() == 1 ? iterate(context, given[0]) : call["items"];
  const auto* sequence = iterable.to<const Sequence>();
  if (sequence == nullptr) return extreme_of_items(call, kOp, items_of(context, iterable));
  if (!call.has("default"))
    refuse("a vertex may have no edges, so this needs `default=`, such as `default=0.0`");
  const Tensor best = [&] {
    const Terms terms(context, *sequence);
    const Expr reduced = terms.reduce(kOp, terms.numbers());
    return terms.result(terms.term().dtype() == DType::Bool ? reduced > 0 : reduced);
  }();
  const Tensor fallback = to_tensor(context, call["default"]);
  if (broadcast_shape(best.shape(), fallback.shape()) != best.shape()) {
    refuse("the default has shape {}, but the terms have shape {}; give a number, or a row like the terms",
           show(fallback.shape()), show(best.shape()));
  }
  return where(context, count(context, *sequence) > 0, best, context.admit(fallback));
}

template <Op kOp, Op kWinner>
Value arg_extreme(Call& call) {
  const Sequence& sequence = sequence_of(call);
  const Terms terms(call.context, sequence);
  const Expr x = terms.numbers();
  Expr winner = cast(terms.reduce(kWinner, x), DType::I64);
  if (sequence.filter) {
    // Edges left out hold the identity, and would tie with kept edges that all hold it too.
    const Expr best = terms.reduce(kOp, apply(Op::Detach, {x}));
    const Expr kept = broadcast(cast(sequence.filter, DType::I32), x.type().shape);
    const Expr first_kept = cast(reduce(Op::ArgMax, sequence.map, kept, Domain::Vertex), DType::I64);
    winner = select(eq(best, identity_of(call.context.builder, kOp, best.type())), first_kept, winner);
    winner = select(broadcast(terms.count() > 0, x.type().shape), winner, winner.like(-1));
  }
  return Tensor{.expr = winner, .counts = true};
}

template <bool kAll>
Value any_or_all(Call& call) {
  Context& context = call.context;
  const Value iterable = iterate(context, call["iterable"]);
  if (const auto* sequence = iterable.to<const Sequence>()) {
    const Terms terms(context, *sequence);
    const Expr x = nonzero(terms.numbers());
    const Expr found = terms.reduce(Op::ReduceMax, cast(kAll ? ~x : x, DType::I32)) > 0;
    return terms.result(kAll ? ~found : found);
  }
  Value result = kAll;
  for (const Value& item : items_of(context, iterable)) {
    result = invoke(context, kAll ? "operator.and_" : "operator.or_", {result, truth(context, item)});
  }
  return result;
}

Value mean(Call& call) {
  const Terms terms(call.context, sequence_of(call));
  return terms.result(terms.mean(terms.floats()));
}

Tensor variance(Call& call) {
  const Terms terms(call.context, sequence_of(call));
  const Expr x = terms.floats();
  // Any shift gives the same variance, so the one that keeps the squares small needs no gradient.
  const Expr d = x - terms.per_edge(apply(Op::Detach, {terms.mean(x)}));
  const Expr drift = terms.mean(d);
  const Expr spread = terms.mean(d * d) - drift * drift;
  return terms.result(select(spread < 0, spread.like(0), spread));
}

Value deviation(Call& call) {
  Tensor spread = call.context.admit(variance(call));
  const Exprs x = unify(call.context, {spread, call.operand("eps")}, spread.dtype());
  spread.expr = apply(Op::Sqrt, {x[0] + x[1]});
  return spread;
}

/// The scores' exponentials, shifted so that the largest is one, and their sum.
struct Exponentials {
  Expr shift;
  Expr each;
  Expr total;

  explicit Exponentials(const Terms& terms) {
    const Expr score = terms.floats();
    shift = replace(terms.reduce(Op::ReduceMax, apply(Op::Detach, {score})), -kInfinity, 0);
    each = apply(Op::Exp, {terms.kept(score - terms.per_edge(shift))});
    total = terms.reduce(Op::ReduceSum, each);
  }
};

Value softmax(Call& call) {
  const Terms terms(call.context, sequence_of(call));
  const Exponentials p(terms);
  return terms.yield(p.each / terms.per_edge(replace(p.total, 0, 1)));
}

Value logsumexp(Call& call) {
  const Terms terms(call.context, sequence_of(call));
  const Exponentials p(terms);
  const Expr finite = p.shift + apply(Op::Log, {replace(p.total, 0, 1)});
  const Expr largest = select(eq(p.shift, p.shift.like(kInfinity)), p.shift, finite);
  return terms.result(select(eq(p.total, p.total.like(0)), finite.like(-kInfinity), largest));
}

}  // namespace

void define_reducers(Table& table) {
  table.define("builtins.sum", "iterable, start=0", sum);
  table.define("builtins.max", "*items, default=None", extreme<Op::ReduceMax>);
  table.define("builtins.min", "*items, default=None", extreme<Op::ReduceMin>);
  table.define("builtins.any", "iterable", any_or_all<false>);
  table.define("builtins.all", "iterable", any_or_all<true>);
  table.define("vc.mean", "sequence", mean);
  table.define("vc.var", "sequence", variance);
  table.define("vc.std", "sequence, eps=1e-5", deviation);
  table.define("vc.argmax", "sequence", arg_extreme<Op::ReduceMax, Op::ArgMax>);
  table.define("vc.argmin", "sequence", arg_extreme<Op::ReduceMin, Op::ArgMin>);
  table.define("vc.softmax", "sequence", softmax);
  table.define("vc.logsumexp", "sequence", logsumexp);
}

}  // namespace vicinal::frontend
