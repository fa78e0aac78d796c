#include "passes/generated.h"

#include <algorithm>
#include <optional>

#include "ir/conditions.h"
#include "ir/rewrite.h"
#include "passes/endpoints.h"
#include "passes/products.h"

namespace vicinal::passes {
namespace {

using namespace ir;

constexpr int kMostDepth = 12;
/// A product does this many multiply-adds in the time that other work on a very wide row does one.
constexpr double kProductSpeedUp = 16;
/// Code serves every graph, so this assumes a sparse one.
constexpr double kEdgesPerVertex = 4;

/// Of a value that may have entered a branch or a filter.
std::optional<Map> end_of(Expr x) {
  const auto guarded = as_guard(under_views(x));
  return EndpointAnalysis().end_of(x, guarded ? guarded->condition : Expr{});
}

Shape after(int64_t first, Shape rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

/// Σ `code`[i] `basis`[i] + `bias`. Only the code differs from edge to edge, and the bias may be nothing.
struct Generated {
  Expr code;
  Expr basis;
  Expr bias{};
};

Generated viewed(Generated inner, Expr view) {
  if (view.is(Op::Permute)) {
    Ints axes{0};
    for (const int64_t axis : view->ints) axes.push_back(axis + 1);
    inner.basis = permute(inner.basis, axes);
  }
  inner.basis = reshape(inner.basis, after(inner.code.type().elements(), view.type().shape));
  if (inner.bias) inner.bias = view.builder->copy(view.node(), {inner.bias});
  return inner;
}

/// A matrix made from one endpoint's row does not count, since it is better made at the vertices.
std::optional<Generated> as_generated(Expr x, int depth = kMostDepth) {
  if (depth == 0) return std::nullopt;
  if (x.is(Op::MatMul)) {
    const Shape& code = x.arg(0).type().shape;
    if (code[0] != 1 || code[1] != 1 || end_of(x.arg(0)) || end_of(x.arg(1)) != Map::All) return std::nullopt;
    return Generated{x.arg(0), reshape(x.arg(1), after(code[2], x.type().shape))};
  }
  if (x.is(Op::Reshape) || x.is(Op::Permute)) {
    const auto inner = as_generated(x.arg(0), depth - 1);
    return inner ? std::optional(viewed(*inner, x)) : inner;
  }
  for (size_t arg = 0; x.is(Op::Add) && arg < 2; ++arg) {
    if (end_of(x.arg(1 - arg)) != Map::All) continue;
    auto inner = as_generated(x.arg(arg), depth - 1);
    if (inner) inner->bias = inner->bias ? inner->bias + x.arg(1 - arg) : x.arg(1 - arg);
    return inner;
  }
  return std::nullopt;
}

/// [1, 1, k] by [1, k, n], or nothing if it is best left as it is.
Expr regrouped(Expr row, Expr matrix, bool is_summed) {
  const int64_t k = matrix.type().shape[1];
  const int64_t n = matrix.type().shape[2];
  const auto generated = row.type().elements() == k ? as_generated(matrix) : std::nullopt;
  if (!generated || matrix.type().elements() == 0) return {};
  const int64_t d = generated->code.type().elements();
  const auto cost = [&](int64_t widest_row, bool multiplies_at_vertices) {
    return kProductSpeedUp * static_cast<double>(widest_row) +
           static_cast<double>(d * k * n) / (multiplies_at_vertices ? kEdgesPerVertex : 1);
  };
  const double as_written = cost(k * n, false);
  const double by_pairs = cost(d * k, is_summed);
  const double row_first = cost(d * n, end_of(row).has_value());
  if (as_written <= std::min(by_pairs, row_first)) return {};
  Expr result;
  if (by_pairs <= row_first) {
    const Expr pairs =
        broadcast(reshape(generated->code, {d, 1}), {d, k}) * broadcast(reshape(row, {1, k}), {d, k});
    result = matmul(reshape(pairs, {1, 1, d * k}), reshape(generated->basis, {1, d * k, n}));
  } else {
    const Expr weights = reshape(permute(reshape(generated->basis, {d, k, n}), {1, 0, 2}), {1, k, d * n});
    result = matmul(generated->code, reshape(matmul(row, weights), {1, d, n}));
  }
  return generated->bias ? result + matmul(row, generated->bias) : result;
}

bool is_guard(const Function& function, const Node& node) {
  return node.op == Op::Select && function[node.args[2]].op == Op::Const;
}

/// Which values go only into sums over edges, perhaps scaled on the way.
std::vector<bool> find_summed(const Function& function) {
  std::vector<bool> summed(function.size(), true);
  for (const Value output : function.outputs) summed[output] = false;
  const std::vector<bool> live = function.ancestors(function.outputs);
  for (const Value value : function.values() | std::views::reverse) {
    const Node& node = function[value];
    const bool passes_on =
        summed[value] && (node.op == Op::Reshape || node.op == Op::Add || node.op == Op::Sub ||
                          node.op == Op::Mul || node.op == Op::Div || is_guard(function, node));
    if (!live[value] || node.op == Op::ReduceSum || passes_on) continue;
    for (const Value arg : node.args) summed[arg] = false;
  }
  return summed;
}

}  // namespace

Function regroup_generated_matrices(const Function& function) {
  const std::vector<bool> summed = find_summed(function);
  Rewriter rewriter(function);
  for (const Value value : function.values()) {
    const Expr x = rewriter.copy(value);
    if (!x.is(Op::MatMul) || x.type().domain != Domain::Edge || !is_float(x.type().dtype) ||
        x.type().shape[0] != 1)
      continue;
    Expr result = regrouped(x.arg(0), x.arg(1), summed[value]);
    if (!result) result = regrouped(transposed(x.arg(1)), transposed(x.arg(0)), summed[value]);
    if (result) rewriter[value] = reshape(result, x.type().shape);
  }
  return rewriter.finish();
}

}  // namespace vicinal::passes
