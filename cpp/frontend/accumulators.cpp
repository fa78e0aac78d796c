#include "frontend/accumulators.h"

#include <algorithm>
#include <map>

#include "frontend/convert.h"
#include "frontend/operations.h"
#include "frontend/promotion.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

[[noreturn]] void refuse_mixture(const Accumulator& accumulator) {
  refuse("`{}` is accumulated in two different ways; use one variable for each", accumulator.name);
}

/// The earlier value keeps a tie, so that a gradient goes whole to the first winner.
Tensor extreme_of_pair(Context& context, Op op, const Tensor& earlier, const Tensor& later) {
  const Exprs pair = unify(context, {earlier, later}, result_dtype(context, {earlier, later}));
  const Expr wins = op == Op::ReduceMax ? pair[1] > pair[0] : pair[1] < pair[0];
  return context.stamp(where(context, wins | ne(pair[1], pair[1]), later, earlier));
}

}  // namespace

std::optional<Value> accumulate(Context& context, std::string_view operation, const Value& a,
                                const Value& b) {
  static const std::map<std::string_view, Op> kReductions{{"add", Op::ReduceSum},     {"sub", Op::ReduceSum},
                                                          {"maximum", Op::ReduceMax}, {"max", Op::ReduceMax},
                                                          {"minimum", Op::ReduceMin}, {"min", Op::ReduceMin}};
  const std::string_view name = operation.substr(operation.rfind('.') + 1);
  const bool swapped = !a.is<const Accumulator*>();
  const auto* before = (swapped ? b : a).to<const Accumulator>();
  const auto reduction = kReductions.find(name);
  if (before == nullptr || reduction == kReductions.end() || (swapped && name == "sub")) return std::nullopt;
  const Value& other = swapped ? a : b;
  // With an integer, `x.max(0)` reduces an axis.
  if ((name == "max" || name == "min") && operation.starts_with("torch.") && !other.is_tensor())
    return std::nullopt;
  context.check_loop(before->loop);
  if (!before->terms.empty() && before->op != reduction->second) refuse_mixture(*before);

  Tensor term = to_operand(context, other);
  if (name == "sub") term.expr = -cast(term.expr, term.dtype() == DType::Bool ? DType::I64 : term.dtype());
  term.expr = context.lift(term.expr, Domain::Edge);
  Accumulator after = *before;
  after.op = reduction->second;
  after.terms.push_back({term});
  check_items(std::ssize(after.terms));
  return context.make(std::move(after));
}

Value merge_accumulators(Context& context, Expr condition, const Accumulator& yes, const Accumulator& no) {
  if (yes.name != no.name || yes.loop != no.loop) refuse_mixture(yes);
  if (!yes.terms.empty() && !no.terms.empty() && yes.op != no.op) refuse_mixture(yes);
  const auto [only_yes, only_no] = std::ranges::mismatch(yes.terms, no.terms);
  Accumulator merged{yes.name,
                     yes.loop,
                     yes.terms.empty() ? no.op : yes.op,
                     {yes.terms.begin(), only_yes},
                     yes.in_place || no.in_place};
  const auto add = [&](auto term, auto end, Expr taken) {
    for (; term != end; ++term) merged.terms.push_back({term->value, context.both(term->condition, taken)});
  };
  condition = context.lift(condition, Domain::Edge);
  add(only_yes, yes.terms.end(), condition);
  add(only_no, no.terms.end(), ~condition);
  check_items(std::ssize(merged.terms));
  return context.make(std::move(merged));
}

Value finish_accumulator(Context& context, const Accumulator& accumulator, const Sequence& sequence,
                         const Value& initial) {
  if (accumulator.in_place && initial.is_tensor() && initial.is<Tensor>() &&
      context.was_read_since(*initial.as<Tensor>(), accumulator.loop)) {
    refuse("`{0}` changes in place while this loop reads it under another name; write `{0} = {0} + term`",
           accumulator.name);
  }
  Value total = initial;
  for (const auto& [term, condition] : accumulator.terms) {
    const Sequence kept{sequence.map, context.both(sequence.filter, condition)};
    // The terms are summed in the precision that Python's running total would have.
    DType dtype =
        total.is_numeric() ? result_dtype(context, {to_tensor(context, total), term}) : term.dtype();
    if (dtype == DType::Bool && !term.weak) {
      refuse("`{}` accumulates booleans; use `any(...)` or `all(...)`", accumulator.name);
    }
    if (dtype == DType::Bool) dtype = DType::I64;
    const Expr reduced = reduce_kept(context, accumulator.op, kept, retype(term.expr, dtype));
    const bool weak = term.weak && !total.is_tensor();
    const Tensor part = context.stamp({.expr = reduced, .weak = weak, .counts = term.counts});
    total = accumulator.op == Op::ReduceSum
                ? invoke(context, "operator.add", {total, part})
                : extreme_of_pair(context, accumulator.op, to_operand(context, total), context.admit(part));
  }
  if (!accumulator.in_place || !initial.is_tensor()) return total;
  return context.overwrite(to_tensor(context, initial), to_tensor(context, total).expr);
}

}  // namespace vicinal::frontend
