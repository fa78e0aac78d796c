#include "passes/extremes.h"

#include <algorithm>

#include "ir/conditions.h"
#include "ir/rewrite.h"
#include "passes/hoist.h"

namespace vicinal::passes {
namespace {

using namespace ir;

constexpr int kMostNarrowingDepth = 8;

bool comes_from_product(Expr x, int depth) {
  const auto inherits = [&](Expr arg) { return comes_from_product(arg, depth - 1); };
  return x.is(Op::Product) || (depth > 0 && !is_reduction(x->op) && std::ranges::any_of(x.args(), inherits));
}

/// Its ties are all at zero, where no gradient passes. A scalar condition may be a branch, which hides NaN
/// too.
bool is_relu(Expr x) {
  return x.is(Op::Select) && x.arg(1).is_constant(0) && x.arg(0).is(Op::Le) && x.arg(0).arg(0) == x.arg(2) &&
         x.arg(0).arg(1).is_constant(0) && !as_scalar(x.arg(0));
}

/// What `reduction` gives for `term` at a vertex that has edges, or nothing if it would only be the same.
Expr narrowed(const Node& reduction, Expr term, int depth) {
  const auto extreme_of = [&](Expr inner) {
    const Expr simpler = depth > 0 ? narrowed(reduction, inner, depth - 1) : Expr{};
    return simpler ? simpler : term.builder->copy(reduction, {inner});
  };
  if (is_relu(term)) {
    const Expr extreme = extreme_of(term.arg(2));
    return select(extreme <= 0, extreme.like(0), extreme);
  }
  if (!term.is(Op::Add)) return {};
  for (const size_t fixed : {0, 1}) {
    const Expr summand = term.arg(fixed);
    if (is_fixed_along(summand, reduction.map) &&
        comes_from_product(term.arg(1 - fixed), kMostNarrowingDepth))
      return ungathered(summand, reduction.type.domain) + extreme_of(term.arg(1 - fixed));
  }
  return {};
}

}  // namespace

Function narrow_extremes(const Function& function) {
  return rewrite(function, [](Builder& builder, const Node& node, const Exprs& args) {
    const bool applies = (node.op == Op::ReduceMax || node.op == Op::ReduceMin) && is_endpoint(node.map) &&
                         is_float(node.type.dtype);
    const Expr simpler = applies ? narrowed(node, args[0], kMostNarrowingDepth) : Expr{};
    if (!simpler) return simpler;
    return select(broadcast(has_edges(builder, node.map, node.type.domain), node.type.shape), simpler,
                  identity_of(builder, node.op, node.type));
  });
}

}  // namespace vicinal::passes
