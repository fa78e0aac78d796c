#include "autodiff/cotangent.h"

#include "autodiff/derivatives.h"
#include "ir/conditions.h"

namespace vicinal::autodiff {
namespace {

using namespace ir;

bool are_opposite(Expr a, Expr b) {
  return (a.is(Op::Not) && a.arg(0) == b) || (b.is(Op::Not) && b.arg(0) == a);
}

Expr either(Expr a, Expr b) {
  if (!a || !b || are_opposite(a, b)) return {};
  if (implies(a, b)) return b;
  if (implies(b, a)) return a;
  if (a.is(Op::And) && b.is(Op::And) && a.arg(0) == b.arg(0))
    return both(a.arg(0), either(a.arg(1), b.arg(1)));
  return a | b;
}

/// Whether the derivative only moves its cotangent about, so that zeros stay zeros.
bool keeps_zeros(Op op) {
  return is_view(op) || op == Op::Add || op == Op::Sub || op == Op::Neg || op == Op::Cast ||
         op == Op::Select || op == Op::Concat || op == Op::RowSum;
}

/// A vertex's condition, as its edges see it.
Expr at_edges(Expr reach, Map map) {
  if (!reach || tests_for_edges(reach, map)) return {};
  return reach.is(Op::And) ? both(at_edges(reach.arg(0), map), at_edges(reach.arg(1), map))
                           : gather(map, reach);
}

/// Where the gather `y`, used within `reach`, reads its argument.
Expr where_read(Expr y, Expr reach) {
  const Domain target = y.arg(0).type().domain;
  if (y->map == Map::Key) return {};
  if (reach) return reduce(Op::ReduceSum, y->map, cast(reach, DType::F32), target) > 0;
  return y->map == Map::All ? Expr{} : has_edges(*y.builder, y->map, target);
}

}  // namespace

Cotangent operator+(const Cotangent& a, const Cotangent& b) {
  if (!a.value || !b.value) return a.value ? a : b;
  if (a.reach == b.reach) return {a.value + b.value, a.reach, a.is_clean && b.is_clean};
  const Expr first = a.cleaned();
  return {first + b.cleaned(), either(a.reach, b.reach)};
}

Cotangent propagate(Expr y, size_t index, const Cotangent& cotangent) {
  const auto& [g, reach, is_clean] = cotangent;
  if (y.is(Op::Gather)) return {pull_back(y, index, cotangent.cleaned()), where_read(y, reach)};
  if (y.is(Op::Product) && index == 1) {
    // A row that was not used may hold anything, and meets the matrix's gradient directly.
    const Expr used = reach ? product(guard(reach, y.arg(0)), y.arg(1), key_of(y)) : y;
    return {pull_back(used, index, cotangent.cleaned())};
  }
  if (is_reduction(y->op)) {
    if (!is_endpoint(y->map)) return {pull_back(y, index, cotangent.cleaned())};
    return {pull_back(y, index, g), at_edges(reach, y->map), is_clean};
  }
  const Expr branch = y.is(Op::Select) ? as_scalar(y.arg(0)) : Expr{};
  return {pull_back(y, index, g), branch ? both(reach, index == 1 ? branch : negated(branch)) : reach,
          (is_clean || !reach) && keeps_zeros(y->op)};
}

}  // namespace vicinal::autodiff
