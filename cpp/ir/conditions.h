// Conditions that hold or fail for a whole row: branches, filters, and whether a vertex has edges.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace vicinal::ir {

inline Expr under_views(Expr x) {
  while (is_view(x->op)) x = x.arg(0);
  return x;
}

/// `x` as a scalar, if it is one element stretched over a row.
inline Expr as_scalar(Expr x) {
  const Expr base = under_views(x);
  return base.type().elements() == 1 ? reshape(base, {}) : Expr{};
}

inline Expr negated(Expr condition) { return condition.is(Op::Not) ? condition.arg(0) : ~condition; }

/// Either may be nothing, which stands for true.
inline Expr both(Expr a, Expr b) { return a && b && a != b ? a & b : a ? a : b; }

inline bool implies(Expr known, Expr condition) {
  return known && (known == condition || (known.is(Op::And) && (implies(known.arg(0), condition) ||
                                                                implies(known.arg(1), condition))));
}

inline Expr has_edges(Builder& builder, Map map, Domain vertices) {
  return degree(builder, map, vertices) > 0;
}

/// Whether `condition` is `has_edges` along `map`.
inline bool tests_for_edges(Expr condition, Map map) {
  condition = under_views(condition);
  return condition.is(Op::Lt) && condition.arg(0).is_constant(0) && condition.arg(1).is(Op::Degree) &&
         condition.arg(1)->map == map;
}

struct Guarded {
  Expr condition;
  Expr value;
};

/// The arguments of the `guard` that `x` is, with a scalar condition.
inline std::optional<Guarded> as_guard(Expr x) {
  const Expr condition = x.is(Op::Select) ? as_scalar(x.arg(0)) : Expr{};
  if (condition && x.arg(2).is_constant(0)) return Guarded{condition, x.arg(1)};
  if (condition && x.arg(1).is_constant(0)) return Guarded{negated(condition), x.arg(2)};
  return std::nullopt;
}

}  // namespace vicinal::ir
