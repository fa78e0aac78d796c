#include "passes/scatter.h"

#include "ir/conditions.h"
#include "ir/rewrite.h"
#include "passes/fold.h"
#include "passes/hoist.h"

namespace vicinal::passes {
namespace {

using namespace ir;

constexpr int kMostRemainderDepth = 8;

/// The winners that `condition` compares each edge's id with, if they are found along `map`.
Expr winners_in(Expr condition, Map map) {
  if (!condition.is(Op::Eq)) return {};
  const bool id_is_last = under_views(condition.arg(1)).is(Op::Id);
  const Expr gathered = condition.arg(id_is_last ? 0 : 1);
  if (!under_views(condition.arg(id_is_last ? 1 : 0)).is(Op::Id) || !gathered.is(Op::Gather)) return {};
  return gathered->map == map && finds_winner(gathered.arg(0)->op) ? gathered.arg(0) : Expr{};
}

/// `term` without its summands that go to winners along `map`, whose values and winners join `pairs`.
Expr remainder_of(Expr term, Map map, Exprs& pairs, int depth) {
  if (term.is(Op::Add) && depth > 0) {
    const Expr left = remainder_of(term.arg(0), map, pairs, depth - 1);
    return folded(left + remainder_of(term.arg(1), map, pairs, depth - 1));
  }
  if (!term.is(Op::Select) || !term.arg(2).is_constant(0) || !is_fixed_along(term.arg(1), map)) return term;
  const Expr winners = winners_in(term.arg(0), map);
  if (!winners) return term;
  pairs.insert(pairs.end(), {ungathered(term.arg(1), winners.type().domain), winners});
  return term.like(0);
}

}  // namespace

Function scatter_to_winners(const Function& function) {
  return rewrite(function, [](Builder& builder, const Node& node, const Exprs& args) -> Expr {
    if (node.op != Op::ReduceSum || !is_endpoint(node.map) || !is_float(node.type.dtype)) return {};
    Exprs pairs;
    const Expr remainder = remainder_of(args[0], opposite(node.map), pairs, kMostRemainderDepth);
    if (pairs.empty()) return {};
    const Expr scattered = builder.add(Op::Scatter, node.type, pairs, {}, node.map);
    return folded(scattered + folded(builder, node, {remainder}));
  });
}

}  // namespace vicinal::passes
