#include "passes/fold.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/conditions.h"
#include "ir/rewrite.h"
#include "passes/constants.h"

namespace vicinal::passes {
namespace {

using namespace ir;

Expr folded_slice(Expr x, int64_t axis, int64_t start, int64_t length) {
  return folded(slice(x, axis, start, length));
}

/// Such a view of a shared row is taken once, before the gather. So its gradient is summed while it is small.
bool rearranges(Op op) { return op == Op::Slice || op == Op::Permute; }

Node reshaped(Node model, Expr like) {
  model.type.shape = like.type().shape;
  return model;
}

bool is_padded(Expr x) {
  return x.is(Op::Concat) && std::ranges::any_of(x.args(), [](Expr part) { return part.is_constant(0); });
}

/// The gradients of neighbouring slices are each padded with zeros. Adding them piece by piece skips those.
Expr add_padded(Expr a, Expr b) {
  if (!is_padded(a) || !is_padded(b) || a->ints != b->ints) return {};
  const int64_t axis = a->ints[0];
  std::set<int64_t> ends;
  for (const Expr whole : {a, b}) {
    int64_t end = 0;
    for (const Expr part : whole.args()) ends.insert(end += part.type().shape[axis]);
  }
  Exprs sums;
  int64_t start = 0;
  for (const int64_t end : ends) {
    sums.push_back(
        folded(folded_slice(a, axis, start, end - start) + folded_slice(b, axis, start, end - start)));
    start = end;
  }
  return concat(sums, axis);
}

Expr fold_add(Expr a, Expr b) {
  if (b.is_constant(0)) return a;
  if (b.is(Op::Neg)) return folded(a - b.arg(0));
  // The two halves of a select's gradient.
  if (a.is(Op::Select) && b.is(Op::Select) && a.arg(0) == b.arg(0) && a.arg(2).is_constant(0) &&
      b.arg(1).is_constant(0)) {
    return folded(select(a.arg(0), a.arg(1), b.arg(2)));
  }
  return add_padded(a, b);
}

Expr fold_mul(Expr a, Expr b) {
  if (b.is_constant(1)) return a;
  if (b.is_constant(0) && !is_float(b.type().dtype)) return b;
  if (b.is(Op::Const) && std::isfinite(b->constant()) && a.is(Op::Select) && a.arg(1).is_constant(0)) {
    return select(a.arg(0), a.arg(1), folded(a.arg(2) * b));
  }
  return {};
}

Expr fold_div(Expr a, Expr b) {
  if (b.is_constant(1)) return a;
  if (!b.is(Op::Const) || b.type().dtype < DType::F32) return {};
  // The reciprocal of a power of two is exact, unless it is out of range.
  int exponent = 0;
  const bool is_exact = std::abs(std::frexp(b->number, &exponent)) == 0.5 && std::abs(exponent) < 100;
  return is_exact ? folded(a * (1 / b->number)) : Expr{};
}

Expr fold_logic(Op op, Expr a, Expr b) {
  if (a == b) return a;
  if (!b.is(Op::Const) || b.type().dtype != DType::Bool) return {};
  return b.is_constant(op == Op::And ? 1 : 0) ? a : b;
}

/// Whether `x` is a sum over edges, and so is already zero where `condition` fails for want of any.
bool is_zero_without(Expr condition, Expr x) {
  const Expr sum = under_views(x);
  return sum.is(Op::ReduceSum) && is_endpoint(sum->map) && tests_for_edges(condition, sum->map);
}

Expr fold_select(Expr condition, Expr yes, Expr no) {
  if (condition.is(Op::Const)) return condition.is_constant(0) ? no : yes;
  if (yes == no || (no.is_constant(0) && is_zero_without(condition, yes))) return yes;
  if (condition.is(Op::Not)) return folded(select(condition.arg(0), no, yes));
  if (yes.is(Op::Select) && yes.arg(0) == condition) return folded(select(condition, yes.arg(1), no));
  if (no.is(Op::Select) && no.arg(0) == condition) return folded(select(condition, yes, no.arg(2)));
  return {};
}

Expr fold_algebra(const Node& node, const Exprs& args) {
  const Expr a = args.front();
  const Expr b = args.back();
  const auto either_way = [&](const auto& rule) {
    const Expr result = rule(a, b);
    return result ? result : rule(b, a);
  };
  switch (node.op) {
    case Op::Detach: return a.is(Op::Const) ? a : Expr{};
    case Op::Neg:
    case Op::Not: return a.is(node.op) ? a.arg(0) : Expr{};
    case Op::Add: return either_way(fold_add);
    case Op::Mul: return either_way(fold_mul);
    case Op::Sub: return b.is_constant(0) ? a : Expr{};
    case Op::Div: return fold_div(a, b);
    case Op::And:
    case Op::Or: return either_way([&](Expr x, Expr y) { return fold_logic(node.op, x, y); });
    case Op::Select: return fold_select(a, args[1], b);
    default: return {};
  }
}

/// f(view a, view b) is view f(a, b), when both are the same broadcast or reshape.
Expr fold_below_view(Builder& builder, const Node& node, const Exprs& args) {
  const auto found = std::ranges::find_if(args, [](Expr arg) { return !arg.is(Op::Const); });
  if (found == args.end() || !(found->is(Op::Broadcast) || found->is(Op::Reshape))) return {};
  Node view = found->node();
  const Shape& shape = found->arg(0).type().shape;
  Exprs inner;
  for (const Expr arg : args) {
    if (arg.is(Op::Const)) {
      Node constant = arg.node();
      constant.type.shape = shape;
      inner.push_back(builder.add(constant));
    } else if (arg.is(view.op) && arg.arg(0).type().shape == shape) {
      inner.push_back(arg.arg(0));
    } else {
      return {};
    }
  }
  Node narrow = node;
  narrow.type.shape = shape;
  view.type = node.type;
  return folded(builder, view, {folded(builder, narrow, inner)});
}

Expr fold_slice(const Node& node, Expr x) {
  const int64_t axis = node.ints[0];
  const int64_t start = node.ints[1];
  const int64_t length = node.type.shape[axis];
  if (x.is(Op::Slice) && x->ints[0] == axis) return folded_slice(x.arg(0), axis, x->ints[1] + start, length);
  // Only the part that is used is fetched and widened.
  if (x.is(Op::Cast) && x.arg(0).is(Op::Gather))
    return cast(folded_slice(x.arg(0), axis, start, length), node.type.dtype);
  if (!x.is(Op::Concat) || x->ints[0] != axis) return {};
  Exprs pieces;
  int64_t offset = 0;
  for (const Expr part : x.args()) {
    const int64_t from = std::max(start - offset, int64_t{0});
    const int64_t to = std::min(start + length - offset, part.type().shape[axis]);
    if (from < to) pieces.push_back(folded_slice(part, axis, from, to - from));
    offset += part.type().shape[axis];
  }
  return concat(pieces, axis);
}

Expr fold_view(Builder& builder, const Node& node, Expr x) {
  if (node.op != Op::Permute && node.type == x.type()) return x;
  if (const Expr base = x.is(Op::Reshape) ? x.arg(0) : x;
      rearranges(node.op) && base.is(Op::Gather) && base->map == Map::All) {
    const Expr shared =
        folded(builder, moved(node, Domain::Shared), {folded(reshape(base.arg(0), x.type().shape))});
    return folded(gather(Map::All, shared, node.type.domain));
  }
  if (node.op == Op::Slice) return fold_slice(node, x);
  if (node.op == Op::Permute) {
    // Moving only axes of length one moves no element.
    Ints moving = node.ints;
    std::erase_if(moving, [&](int64_t axis) { return x.type().shape[axis] == 1; });
    if (std::ranges::is_sorted(moving)) return folded(reshape(x, node.type.shape));
    if (!x.is(Op::Permute)) return {};
    Ints axes;
    for (const int64_t axis : node.ints) axes.push_back(x->ints[axis]);
    return permute(x.arg(0), axes);
  }
  if (x.is(node.op)) return folded(builder, node, {x.arg(0)});
  return {};
}

Expr fold_gather(Builder& builder, const Node& node, Exprs args) {
  const Expr x = args[0];
  const auto gathered = [&](Expr inner) {
    args[0] = inner;
    return folded(builder, reshaped(node, inner), args);
  };
  if (is_view(x->op) && (node.map != Map::All || !rearranges(x->op))) {
    return folded(builder, moved(x.node(), node.type.domain), {gathered(x.arg(0))});
  }
  if (x.is(Op::Gather) && x->map == Map::All) return gather(Map::All, x.arg(0), node.type.domain);
  if (x.is(Op::Iota)) return builder.add(Op::Iota, node.type);
  // A vertex that an edge reaches has an edge.
  if (x.is(Op::Select) && tests_for_edges(x.arg(0), node.map)) return gathered(x.arg(1));
  return {};
}

Expr fold_reduction(Builder& builder, const Node& node, Exprs args) {
  const Expr x = args[0];
  if (node.op == Op::ReduceSum && x.is_constant(0)) return builder.constant(node.type, 0);
  if (node.op == Op::ReduceSum && is_padded(x)) {
    Exprs sums;
    for (const Expr part : x.args()) {
      args[0] = part;
      sums.push_back(folded(builder, reshaped(node, part), args));
    }
    return concat(sums, x->ints[0]);
  }
  if (node.op == Op::OuterSum || (!x.is(Op::Broadcast) && !x.is(Op::Reshape))) return {};
  Node view = x.node();
  view.type = node.type;
  args[0] = x.arg(0);
  return folded(builder, view, {folded(builder, reshaped(node, args[0]), args)});
}

/// Leading axes of length one would only make equal rows look different.
Expr fold_product(const Exprs& args, const Node& node) {
  const Shape& shape = args[0].type().shape;
  if (shape.size() == 1 || args[0].type().elements() != shape.back()) return {};
  const Expr key = node.map == Map::Key ? args.back() : Expr{};
  return reshape(product(folded(reshape(args[0], {shape.back()})), args[1], key), node.type.shape);
}

Expr simplify(Builder& builder, const Node& node, const Exprs& args) {
  if (args.empty() || info(node.op).rule == Rule::Machine) return {};
  if (node.type.elements() == 0) return builder.constant(node.type, 0);
  const Expr x = args[0];
  if (x.is(Op::Const) && (is_view(node.op) || node.op == Op::Gather)) {
    Node constant = x.node();
    constant.type = node.type;
    return builder.add(constant);
  }
  if (is_view(node.op)) return fold_view(builder, node, x);
  if (node.op == Op::Product) return fold_product(args, node);
  if (node.op == Op::Gather) return fold_gather(builder, node, args);
  if (is_reduction(node.op)) return fold_reduction(builder, node, args);
  if (is_row_reduction(node.op)) {
    if (x.type().elements() == 0) return identity_of(builder, node.op, node.type);
    return x.type() == node.type && args.size() == 1 ? x : Expr{};
  }
  if (!is_elementwise(node.op)) return {};
  if (const Expr constant = evaluate_constants(builder, node, args)) return constant;
  if (const Expr simpler = fold_algebra(node, args)) return simpler;
  return fold_below_view(builder, node, args);
}

}  // namespace

Expr folded(Builder& builder, const Node& model, const Exprs& args) {
  const Expr simpler = simplify(builder, model, args);
  return simpler ? simpler : builder.copy(model, args);
}

Function fold(const Function& function) { return rewrite(function, simplify); }

}  // namespace vicinal::passes
