#include "passes/products.h"

#include <algorithm>
#include <optional>

#include "ir/conditions.h"
#include "ir/rewrite.h"
#include "passes/fold.h"

namespace vicinal::passes {
namespace {

using namespace ir;

/// Each matrix of a batch is a product of its own, with its own code.
constexpr int64_t kMostBatch = 16;
constexpr int kMostWeightsDepth = 12;

/// A value that is `stored`, or its row `key`, where `condition` holds, and zero elsewhere.
struct Weights {
  Expr stored;
  Expr key{};
  Expr condition{};
};

std::optional<Weights> as_weights(Expr x, int depth = kMostWeightsDepth) {
  if (x.type().domain == Domain::Shared) return Weights{x};
  if (x.is(Op::Gather))
    return is_endpoint(x->map) ? std::nullopt : std::optional(Weights{x.arg(0), key_of(x)});
  if (depth == 0 || !(is_rowwise(x->op) || x.is(Op::Const) || x.is(Op::Iota))) return std::nullopt;
  if (const auto guarded = as_guard(x)) {
    auto weights = as_weights(guarded->value, depth - 1);
    if (weights) weights->condition = both(weights->condition, guarded->condition);
    return weights;
  }
  Weights result;
  Exprs args;
  for (const Expr arg : x.args()) {
    const auto weights = as_weights(arg, depth - 1);
    // Other work would not keep a guard's zeros, and would be done on table rows that no key names.
    if (!weights || ((weights->key || weights->condition) && !is_view(x->op) && !x.is(Op::Cast)))
      return std::nullopt;
    result = *weights;
    args.push_back(weights->stored);
  }
  result.stored =
      x.builder->copy(moved(x.node(), args.empty() ? Domain::Shared : args[0].type().domain), args);
  return result;
}

Expr by_weights(Expr rows, const Weights& weights) {
  const Shape& shape = weights.stored.type().shape;
  if (weights.condition) rows = guard(weights.condition, rows);
  Exprs parts;
  for (int64_t index = 0; index < shape[0]; ++index) {
    const Expr matrix = reshape(slice(weights.stored, 0, index, 1), {shape[1], shape[2]});
    parts.push_back(product(slice(rows, 0, index, 1), matrix, weights.key));
  }
  return concat(parts, 0);
}

/// [..., k] by [..., k, n], where the leading axes broadcast.
Expr by_elements(Expr rows, Expr matrices, const Shape& result) {
  Shape column = rows.type().shape;
  column.push_back(1);
  Shape terms = column;
  terms.back() = result.back();
  const Expr left = broadcast(reshape(rows, column), terms);
  return reshape(row_reduce(Op::RowSum, left * broadcast(matrices, terms), std::ssize(terms) - 2), result);
}

Expr choose(const Node& node, Expr a, Expr b) {
  const Shape& shape = b.type().shape;
  if (is_float(node.type.dtype) && shape[0] <= kMostBatch && node.type.elements() > 0 && shape[1] > 0) {
    const auto left = as_weights(a);
    const auto right = as_weights(b);
    const auto is_shared = [](const auto& weights) { return weights && !weights->key; };
    if (is_shared(left) && is_shared(right) && node.type.domain != Domain::Shared) {
      const Expr result = gather(Map::All, by_weights(left->stored, {right->stored}), node.type.domain);
      const Expr condition = both(left->condition, right->condition);
      return condition ? guard(condition, result) : result;
    }
    // A looked-up vector times a shared matrix needs no sorting by key.
    if (right && !(right->key && is_shared(left))) return by_weights(a, *right);
    if (left)
      return transposed(by_weights(transposed(b), {transposed(left->stored), left->key, left->condition}));
  }
  return by_elements(a, reshape(b, {shape[0], 1, shape[1], shape[2]}), node.type.shape);
}

}  // namespace

Expr transposed(Expr batch) { return permute(batch, {0, 2, 1}); }

Function choose_products(const Function& function) {
  return rewrite(function, [](Builder&, const Node& node, const Exprs& args) {
    return node.op == Op::MatMul ? choose(node, args[0], args[1]) : Expr{};
  });
}

Function expand_thin_products(const Function& function) {
  return rewrite(function, [](Builder&, const Node& node, const Exprs& args) {
    if (node.op != Op::Product || std::ranges::min(args[1].type().shape) > 1) return Expr{};
    const Domain domain = node.type.domain;
    const Expr matrix = domain == Domain::Shared
                            ? args[1]
                            : gather(node.map, args[1], domain, node.map == Map::Key ? args[2] : Expr{});
    return by_elements(args[0], matrix, node.type.shape);
  });
}

}  // namespace vicinal::passes
