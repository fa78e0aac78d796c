#include "plan/edge_cost.h"

#include <algorithm>

#include "passes/cost.h"

namespace vicinal::plan {
namespace {

using namespace ir;

// Each trial walks the function, so their number is bounded.
constexpr int kMostTrials = 64;

}  // namespace

std::vector<bool> EdgeWork::cone() const {
  return function.ancestors(roots, [&](Value value) { return given[value]; });
}

int64_t EdgeWork::cost() const {
  const std::vector<bool> visited = cone();
  int64_t total = 0;
  for (const Value value : function.values()) {
    const Node& node = function[value];
    if (!visited[value]) continue;
    if (walk.at_edges(node)) {
      const bool scattered = given[value] || (node.op == Op::Gather && node.map != Map::All &&
                                              walk.reads_from_memory(function, node, 0));
      total += scattered ? passes::scattered_access_cost(node.type) : passes::compute_cost(function, node);
    } else if (is_reduction(node.op) && !given[value]) {
      total += passes::compute_cost(function, node);
    }
  }
  return total;
}

Values EdgeWork::keep_costly(const std::vector<bool>& computed_earlier, Keep where) {
  std::vector<bool> follows_wide_row(function.size());
  for (const Value value : function.values()) {
    const Node& node = function[value];
    if (where == Keep::InCache || !walk.at_edges(node)) continue;
    follows_wide_row[value] =
        node.op == Op::Product || (node.op == Op::Input && !passes::is_narrow(node.type)) ||
        std::ranges::any_of(node.args, [&](Value arg) { return follows_wide_row[arg]; });
  }
  Values kept;
  int trials = 0;
  int64_t best = cost();
  std::vector<bool> visited = cone();
  // Last values first: keeping one of those makes everything before it unnecessary.
  for (const Value value : function.values() | std::views::reverse) {
    const Node& node = function[value];
    if (!visited[value] || given[value] || !computed_earlier[value]) continue;
    if (!walk.at_edges(node) || !(passes::is_narrow(node.type) || follows_wide_row[value]) ||
        info(node.op).cost == 0)
      continue;
    const int64_t price = where == Keep::InMemory ? passes::storing_cost(node.type) : 0;
    if (++trials > kMostTrials) break;
    given[value] = true;
    if (const int64_t with_it = cost(); with_it + price < best) {
      best = with_it;
      visited = cone();
      kept.push_back(value);
    } else {
      given[value] = false;
    }
  }
  return kept;
}

}  // namespace vicinal::plan
