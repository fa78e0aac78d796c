#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "ir/conditions.h"
#include "ir/rewrite.h"
#include "passes/cost.h"
#include "passes/dense.h"
#include "passes/endpoints.h"
#include "passes/scaling.h"

namespace vicinal::passes {
namespace {

using namespace ir;

constexpr int kMostSplitDepth = 8;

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

/// A sum of per-edge values. Those gathered from one end are added up there, so that edges read one row.
class Terms {
 public:
  Terms() = default;
  explicit Terms(Expr term) : terms_{term} {}
  explicit operator bool() const { return !terms_.empty(); }

  Terms operator+(const Terms& other) const {
    Terms sum = *this;
    for (const Expr term : other.terms_) {
      const auto twin = std::ranges::find_if(sum.terms_, [&](Expr held) {
        return held.is(Op::Gather) && term.is(Op::Gather) && held->map == term->map;
      });
      if (twin == sum.terms_.end()) {
        sum.terms_.push_back(term);
      } else {
        *twin = gather(term->map, twin->arg(0) + term.arg(0));
      }
    }
    return sum;
  }

  Terms reshaped(const Shape& shape) const {
    Terms result = *this;
    for (Expr& term : result.terms_)
      term = term.is(Op::Gather) ? gather(term->map, reshape(term.arg(0), shape)) : reshape(term, shape);
    return result;
  }

  Expr total() const {
    return terms_.empty() ? Expr{} : std::accumulate(terms_.begin() + 1, terms_.end(), terms_[0]);
  }

 private:
  Exprs terms_;
};

class Splitter {
 public:
  /// `rows` times `matrix`, with as little of it done at the edges as can be; nothing if that is all of it.
  Terms split(Expr rows, Expr matrix, Expr known, int depth) {
    if (depth == 0) return {};
    if (const auto end = ends_.end_of(rows, known))
      return Terms(gather(*end, product(ends_.at_end(rows, known), matrix)));
    const auto below = [&](Expr inner, Expr condition = {}) {
      return split(inner, matrix, both(known, condition), depth - 1);
    };
    if (const auto scaling = as_scaling(rows)) {
      const Terms inner = below(rows.arg(scaling->arg), scaling->condition);
      return inner ? Terms(scaling->apply(inner.total())) : inner;
    }
    const Shape& shape = rows.type().shape;
    if (rows.is(Op::Reshape)) {
      const Shape& from = rows.arg(0).type().shape;
      if (from.empty() || from.back() != shape.back()) return {};
      return below(rows.arg(0)).reshaped(with_last(shape, matrix.type().shape[1]));
    }
    if (rows.is(Op::Concat) && rows->ints[0] == last_axis(rows))
      return split_parts(rows, matrix, known, depth - 1);
    if (is_narrow(rows.type())) return {};
    if (rows.is(Op::Sub)) return split_difference(rows, matrix, known);
    const Terms left = rows.is(Op::Add) ? below(rows.arg(0)) : Terms();
    const Terms right = left ? below(rows.arg(1)) : Terms();
    return right ? left + right : right;
  }

  /// `x`, computed at the vertices if it is a wide row of one end that meets a shared one or is summed. The
  /// shared row's gradient is then a sum over the vertices, and not over the edges.
  Expr with_parameters(Expr x) {
    const auto is_shared = [](Expr arg) {
      const Expr base = under_views(arg);
      return base.is(Op::Gather) && base->map == Map::All && base.type().elements() > 1;
    };
    const bool meets = (x.is(Op::Add) || x.is(Op::Mul)) && std::ranges::any_of(x.args(), is_shared);
    if (!(meets || x.is(Op::RowSum)) || is_narrow(x.arg(0).type())) return x;
    const auto end = ends_.end_of(x, {});
    return end && is_endpoint(*end) ? gather(*end, ends_.at_end(x, {})) : x;
  }

 private:
  Terms split_parts(Expr rows, Expr matrix, Expr known, int depth) {
    Terms total;
    Exprs remaining;
    Exprs remaining_weights;
    int64_t start = 0;
    for (const Expr part : rows.args()) {
      const int64_t length = part.type().shape.back();
      const Expr weights = slice(matrix, 0, std::exchange(start, start + length), length);
      if (const Terms terms = split(part, weights, known, depth)) {
        total = total + terms;
      } else {
        remaining.push_back(part);
        remaining_weights.push_back(weights);
      }
    }
    if (!total || remaining.empty()) return total;
    return total + Terms(product(concat(remaining, last_axis(rows)), concat(remaining_weights, 0)));
  }

  Terms split_difference(Expr rows, Expr matrix, Expr known) {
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
    const auto centred = [&](Expr x) {
      return product(x - gather(Map::All, centre, x.type().domain), matrix);
    };
    const Terms first(gather(*left, centred(a)));
    return first + Terms(gather(*right, -centred(b)));
  }

  EndpointAnalysis ends_;
};

}  // namespace

Function multiply_at_endpoints(const Function& function) {
  Splitter splitter;
  return rewrite(function, [&](Builder& builder, const Node& node, const Exprs& args) {
    if (node.type.domain != Domain::Edge) return Expr{};
    if (node.op != Op::Product) return splitter.with_parameters(builder.copy(node, args));
    return node.map == Map::All ? splitter.split(args[0], args[1], {}, kMostSplitDepth).total() : Expr{};
  });
}

}  // namespace vicinal::passes
