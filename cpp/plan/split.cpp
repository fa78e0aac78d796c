#include "plan/split.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/rewrite.h"
#include "passes/cost.h"
#include "plan/cutter.h"
#include "support/integers.h"

namespace vicinal::plan {
namespace {

using namespace ir;

/// For each vertex. A traversal with larger shared sums keeps them, and goes by id.
constexpr int64_t kMostDeferredBytes = 2048;

template <typename Predicate>
Values find_all(const Stage& stage, const Predicate& matches) {
  Values found;
  std::ranges::copy_if(stage.body.values(), std::back_inserter(found),
                       [&](Value value) { return matches(stage.body[value]); });
  return found;
}

Stages split_at_shared_sums(Plan& plan, const Stage& stage) {
  int64_t bytes = 0;
  for (const Value sum : find_all(stage, is_shared_sum)) bytes += stage.body[sum].type.row_bytes();
  if (bytes == 0 || bytes > kMostDeferredBytes) return {};
  Values shares;
  const Function body = rewrite(stage.body, [&](Builder& builder, const Node& node, const Exprs& args) {
    if (!is_shared_sum(node)) return Expr{};
    const bool at_edges = stage.walk.at_edges(args[0].node());
    const Expr share = at_edges ? reduce(node.op, stage.walk.map, args[0], stage.walk.domain) : args[0];
    if (!share.is(Op::Input)) shares.push_back(share.id);
    return builder.copy(node, {share});
  });
  Cutter cutter(plan, stage, body);
  std::ranges::copy(cutter.outputs([&](Value value) { return !is_shared_sum(body[value]); }),
                    std::back_inserter(shares));
  const Stage traversal = cutter.cut(stage.walk, shares);
  return {traversal, cutter.cut({stage.walk.domain}, cutter.outputs())};
}

Stages split_at_reductions(Plan& plan, const Stage& stage) {
  const Function& body = stage.body;
  const auto reduces = [](const Node& node) { return is_reduction(node.op); };
  const auto at_edges = [&](const Node& node) { return stage.walk.at_edges(node); };
  const auto needs_order = [](const Node& node) { return finds_winner(node.op) || is_shared_sum(node); };
  const std::vector<bool> before_edges = body.ancestors(find_all(stage, at_edges));
  Values roots = find_all(stage, reduces);
  if (std::ranges::any_of(body.nodes, needs_order) ||
      std::ranges::any_of(roots, [&](Value value) { return before_edges[value]; }))
    return {};
  Cutter cutter(plan, stage, body);
  std::ranges::copy(cutter.outputs([&](Value value) { return at_edges(body[value]); }),
                    std::back_inserter(roots));
  Stage traversal = cutter.cut(stage.walk, roots);
  traversal.accumulates = true;
  return {traversal, cutter.cut({stage.walk.domain}, cutter.outputs())};
}

Stages split_at_fields(Plan& plan, const Stage& stage) {
  const Values gathers = find_all(stage, [&](const Node& node) {
    return node.op == Op::Gather && node.map == opposite(stage.walk.map) && is_float(node.type.dtype) &&
           node.type.row_bytes() > 0 && node.type.row_bytes() < passes::kCacheLineBytes;
  });
  Values fields;
  int64_t length = 0;
  for (const Value gather : gathers) {
    const Node& node = stage.body[gather];
    if (node.type.dtype != stage.body[gathers.back()].type.dtype) continue;
    fields.push_back(node.args[0]);
    length += node.type.elements();
  }
  if (fields.size() < 2) return {};

  Rewriter rewriter(stage.body);
  for (const Value input : stage.body.inputs()) rewriter.copy(input);
  Exprs parts;
  for (const Expr field : rewriter.all(fields)) parts.push_back(reshape(field, {field.type().elements()}));
  // Padding keeps a record from straddling more lines than it needs.
  const int64_t line = passes::kCacheLineBytes / bytes_of(parts[0].type().dtype);
  const int64_t padded =
      length < line ? static_cast<int64_t>(std::bit_ceil<uint64_t>(length)) : divided_up(length, line) * line;
  parts.push_back(rewriter.builder().constant(parts[0].type().with(Shape{padded - length}), 0));
  const Expr record = concat(parts, 0);
  for (const Value value : stage.body.values()) {
    const Node& node = stage.body[value];
    if (std::ranges::count(gathers, value) == 0 || std::ranges::count(fields, node.args[0]) == 0) {
      rewriter.copy(value);
      continue;
    }
    int64_t start = 0;
    for (size_t index = 0; fields[index] != node.args[0]; ++index) start += parts[index].type().elements();
    rewriter[value] =
        reshape(slice(gather(node.map, record), 0, start, node.type.elements()), node.type.shape);
  }
  Cutter cutter(plan, stage, rewriter.finish());
  const Stage packing = cutter.cut_alone(record.id);
  return {packing, cutter.cut(stage.walk, cutter.outputs())};
}

}  // namespace

Plan defer_shared_sums(Plan plan) { return split_traversals(std::move(plan), split_at_shared_sums); }
Plan accumulate_in_parts(Plan plan) { return split_traversals(std::move(plan), split_at_reductions); }
Plan pack_fields(Plan plan) { return split_traversals(std::move(plan), split_at_fields); }

bool counts_visits(const Stage& stage, const Schedule& schedule) {
  return stage.accumulates || (schedule.order != Order::ById && is_plain_traversal(stage) &&
                               std::ranges::none_of(stage.body.nodes, is_shared_sum));
}

}  // namespace vicinal::plan
