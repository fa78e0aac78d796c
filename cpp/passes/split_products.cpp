#include <algorithm>
#include <limits>
#include <utility>

#include "ir/conditions.h"
#include "ir/rewrite.h"
#include "passes/cost.h"
#include "passes/dense.h"
#include "passes/endpoints.h"

namespace vicinal::passes {
namespace {

using namespace ir;

constexpr int kMostDepth = 8;

int64_t last_axis(Expr x) { return std::ssize(x.type().shape) - 1; }

Shape with_last(Shape shape, int64_t length) {
  shape.back() = length;
  return shape;
}

/// The least or the greatest finite value in each column, over the vertices that are `used`.
Expr extreme_of(Op op, Expr x, Expr used) {
  const Expr counts =
      broadcast(used, x.type().shape) & (apply(Op::Abs, {x}) < std::numeric_limits<double>::infinity());
  return reduce(op, Map::All, select(counts, apply(Op::Detach, {x}), identity_of(*x.builder, op, x.type())),
                Domain::Shared);
}

class Splitter {
 public:
  /// `rows` times `matrix`, with as little of it done at the edges as can be; nothing if that is all of it.
  Expr split(Expr rows, Expr matrix, Expr known, int depth) {
    if (depth == 0) return {};
    if (const auto end = ends_.end_of(rows, known))
      return gather(*end, product(ends_.at_end(rows, known), matrix));
    const int64_t width = matrix.type().shape[1];
    const auto below = [&](Expr inner, Expr condition = {}) {
      return split(inner, matrix, both(known, condition), depth - 1);
    };
    if (const auto guarded = as_guard(rows)) {
      const Expr inner = below(guarded->value, guarded->condition);
      return inner ? guard(guarded->condition, inner) : inner;
    }
    switch (rows->op) {
      case Op::Reshape: {
        const Expr base = rows.arg(0);
        const bool keeps_rows =
            !base.type().shape.empty() && base.type().shape.back() == rows.type().shape.back();
        const Expr inner = keeps_rows ? below(base) : Expr{};
        return inner ? reshape(inner, with_last(rows.type().shape, width)) : inner;
      }
      case Op::Concat:
        return rows->ints[0] == last_axis(rows) ? split_parts(rows, matrix, known, depth - 1) : Expr{};
      case Op::Neg: {
        const Expr inner = below(rows.arg(0));
        return inner ? -inner : inner;
      }
      case Op::Add: {
        const Expr left = is_narrow(rows.type()) ? Expr{} : below(rows.arg(0));
        const Expr right = left ? below(rows.arg(1)) : Expr{};
        return right ? left + right : right;
      }
      case Op::Sub: return is_narrow(rows.type()) ? Expr{} : split_difference(rows, matrix, known);
      case Op::Mul:
      case Op::Div:
        for (const size_t arg : {0, 1}) {
          const Expr scale = rows.arg(1 - arg);
          if (!(scale.is(Op::Const) || as_scalar(scale)) || (rows.is(Op::Div) && arg == 1)) continue;
          const Expr inner = below(rows.arg(arg));
          if (inner)
            return apply(rows->op,
                         {inner, scale.is(Op::Const) ? inner.like(scale->number)
                                                     : broadcast(as_scalar(scale), inner.type().shape)});
        }
        return {};
      default: return {};
    }
  }

 private:
  Expr split_parts(Expr rows, Expr matrix, Expr known, int depth) {
    Expr total;
    Exprs remaining;
    Exprs remaining_weights;
    int64_t start = 0;
    for (const Expr part : rows.args()) {
      const int64_t length = part.type().shape.back();
      const Expr weights = slice(matrix, 0, std::exchange(start, start + length), length);
      if (const Expr term = split(part, weights, known, depth)) {
        total = total ? total + term : term;
      } else {
        remaining.push_back(part);
        remaining_weights.push_back(weights);
      }
    }
    if (!total || remaining.empty()) return total;
    return total + product(concat(remaining, last_axis(rows)), concat(remaining_weights, 0));
  }

  Expr split_difference(Expr rows, Expr matrix, Expr known) {
    const auto left = ends_.end_of(rows.arg(0), known);
    const auto right = ends_.end_of(rows.arg(1), known);
    if (!left || !right || !is_endpoint(*left) || !is_endpoint(*right)) return {};
    const Expr a = ends_.at_end(rows.arg(0), known);
    const Expr b = ends_.at_end(rows.arg(1), known);
    const Expr a_used = has_edges(*rows.builder, *left, a.type().domain);
    const Expr b_used = has_edges(*rows.builder, *right, b.type().domain);
    const auto bound = [&](Op op) {
      if (a == b) return extreme_of(op, a, a_used | b_used);
      const Expr first = extreme_of(op, a, a_used);
      return apply(combiner_of(op), {first, extreme_of(op, b, b_used)});
    };
    const Expr least = bound(Op::ReduceMin);
    const Expr greatest = bound(Op::ReduceMax);
    const Expr zero = least.like(0);
    const Expr centre =
        select(least <= greatest, apply(Op::Max, {least, apply(Op::Min, {greatest, zero})}), zero);
    const auto term = [&](Map end, Expr x) {
      return gather(end, product(x - gather(Map::All, centre, x.type().domain), matrix));
    };
    const Expr first = term(*left, a);
    return first - term(*right, b);
  }

  EndpointAnalysis ends_;
};

}  // namespace

Function multiply_at_endpoints(const Function& function) {
  Splitter splitter;
  return rewrite(function, [&](Builder&, const Node& node, const Exprs& args) {
    const bool applies = node.op == Op::Product && node.map == Map::All && node.type.domain == Domain::Edge;
    return applies ? splitter.split(args[0], args[1], {}, kMostDepth) : Expr{};
  });
}

}  // namespace vicinal::passes
