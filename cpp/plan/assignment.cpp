#include "plan/assignment.h"

#include <algorithm>

#include "passes/cost.h"
#include "support/error.h"

namespace vicinal::plan {
namespace {

using namespace ir;

constexpr int kUnowned = -1;
/// Per edge, for reading the indices and mispredicting the ends of rows.
constexpr int64_t kTraversalCost = 32;
/// Edges fetch rows this short from both ends faster in their own order, which needs no sorting.
constexpr int64_t kMostLooseBytes = 32;

/// Only a traversal that follows its map can compute such a node.
bool needs_traversal(const Node& node) {
  return is_reduction(node.op) || (node.op == Op::Product && node.map == Map::Key);
}

Walk walk_along(const Function& function, Map map) {
  const bool bipartite = std::ranges::any_of(
      function.nodes, [](const Node& node) { return node.type.domain == Domain::Source; });
  return {map == Map::Src && bipartite ? Domain::Source : Domain::Vertex, map};
}

}  // namespace

Assignment::Assignment(const Function& function, Map first)
    : function_(function), live_(function.ancestors(function.outputs)), owner_(function.size(), kUnowned) {
  for (const Value value : function.values()) {
    const Node& node = function[value];
    if (live_[value] && (needs_traversal(node) || std::ranges::count(function.outputs, value) > 0))
      pending_.push_back(value);
    const auto inherits = [&](const Flags& flags) {
      return std::ranges::any_of(node.args, [&](Value arg) {
        return flags[arg] && (is_shared_sum(node) || function[arg].type.domain == node.type.domain);
      });
    };
    const bool gathers = node.op == Op::Gather && is_endpoint(node.map);
    reads_endpoint_.push_back(gathers || inherits(reads_endpoint_));
    reads_wide_row_.push_back((gathers && node.type.row_bytes() > kMostLooseBytes) ||
                              inherits(reads_wide_row_));
    has_product_.push_back(is_matrix_product(node.op) || inherits(has_product_));
  }
  Map map = first;
  while (!pending_.empty()) {
    if (add_keyed_traversal(true)) continue;
    if (add_traversal(walk_along(function, map))) {
      map = opposite(map);
    } else if (!add_traversal(walk_along(function, opposite(map))) && !add_keyed_traversal(false)) {
      add_pointwise_stage();
    }
  }
  keep_costly_edge_values();
}

EdgeWork Assignment::work_of(int stage) const {
  Values owned;
  for (const Value value : function_.values()) {
    if (owner_[value] == stage) owned.push_back(value);
  }
  return {function_, walks_[stage], owned, given_to(stage)};
}

Assignment::Flags Assignment::given_to(int stage) const {
  Flags given(function_.size());
  for (const Value value : function_.values())
    given[value] = function_[value].op == Op::Input || (owner_[value] != kUnowned && owner_[value] < stage);
  return given;
}

/// What the next stage could compute along `walk`, with pointwise stages before it as needed.
Assignment::Flags Assignment::available(const Walk& walk) const {
  const Flags local = walk.is_traversal() ? available({}) : given_to(next_stage());
  Flags found = local;
  for (const Value value : function_.values()) {
    const Node& node = function_[value];
    if (found[value] || (needs_traversal(node) && !walk.follows(function_, node))) continue;
    if (walk.is_traversal() && node.op == Op::Product && !walk.has_blocks_of(node.type.domain)) continue;
    found[value] = std::ranges::all_of(std::views::iota(size_t{0}, node.args.size()), [&](size_t index) {
      return (walk.is_traversal() && walk.reads_from_memory(function_, node, index)
                  ? local
                  : found)[node.args[index]];
    });
  }
  return found;
}

/// A shared sum is known only after its stage, which needs just its terms.
bool Assignment::is_ready(Value task, const Flags& available) const {
  if (!is_shared_sum(function_[task])) return available[task];
  return std::ranges::all_of(function_[task].args, [&](Value term) { return available[term]; });
}

Domain Assignment::domain_of(Value task) const {
  return function_[is_shared_sum(function_[task]) ? function_[task].args[0] : task].type.domain;
}

Assignment::Needs Assignment::needs_of(const Walk& walk, const Values& roots, int stage) const {
  const Flags given = given_to(stage);
  Needs needs{Flags(function_.size()), {}};
  Flags in_memory(function_.size());
  for (const Value root : roots) needs.computed[root] = true;
  for (const Value value : function_.values() | std::views::reverse) {
    const Node& node = function_[value];
    const bool needs_other_stage = node.op == Op::Scatter
                                       ? !walk.scatters || std::ranges::count(roots, value) == 0
                                       : node.op == Op::Product && !walk.has_blocks_of(node.type.domain);
    if (needs.computed[value] && needs_other_stage) in_memory[value] = true;
    if (given[value] || in_memory[value]) needs.computed[value] = false;
    if (in_memory[value] && !given[value]) needs.in_memory.push_back(value);
    for (size_t index = 0; needs.computed[value] && index < node.args.size(); ++index) {
      (walk.reads_from_memory(function_, node, index) ? in_memory : needs.computed)[node.args[index]] = true;
    }
  }
  std::ranges::reverse(needs.in_memory);
  return needs;
}

Values Assignment::take_pending(const std::function<bool(Value)>& takes) {
  const auto taken = std::ranges::stable_partition(pending_, std::not_fn(takes));
  Values found(taken.begin(), taken.end());
  pending_.erase(taken.begin(), taken.end());
  return found;
}

void Assignment::own(const Values& values, int stage) {
  const Flags computed = needs_of(walks_[stage], values, stage).computed;
  for (const Value value : function_.values()) {
    const Node& node = function_[value];
    // Whether a product is kept for each edge is for the cost model to say.
    const bool is_costly =
        node.op == Op::Product && (node.type.domain != Domain::Edge || !walks_[stage].is_traversal());
    // A shared value that this stage computes on the way is stored by another.
    const bool is_visited = node.type.domain == walks_[stage].domain || walks_[stage].at_edges(node);
    const bool is_task =
        std::ranges::count(values, value) > 0 || (is_visited && std::ranges::count(pending_, value) > 0);
    if (computed[value] && owner_[value] == kUnowned && (is_costly || is_task)) owner_[value] = stage;
  }
  std::erase_if(pending_, [&](Value task) { return owner_[task] != kUnowned; });
}

void Assignment::add_stage(const Walk& walk, const Values& owned) {
  for (const Value value : needs_of(walk, owned, next_stage()).in_memory) put_in_memory(value);
  walks_.push_back(walk);
  own(owned, next_stage() - 1);
}

/// `value`, and the tasks and products at the vertices that would otherwise repeat much of the work for it.
Values Assignment::with_relatives(const Walk& walk, Value value) const {
  Values found{value};
  if (walk.scatters || (walk.domain != Domain::Vertex && walk.domain != Domain::Source)) return found;
  const Flags local = available({});
  const Flags computed = needs_of(walk, {value}, next_stage()).computed;
  for (const Value other : function_.values()) {
    const Node& node = function_[other];
    const bool is_open = std::ranges::count(pending_, other) > 0 ||
                         (node.op == Op::Product && live_[other] && owner_[other] == kUnowned);
    if (!is_open || computed[other] || !is_ready(other, local) || domain_of(other) != walk.domain) continue;
    const auto [needed, in_memory] = needs_of(walk, {other}, next_stage());
    // A scatter may itself be waiting for `value`.
    if (std::ranges::any_of(in_memory, [&](Value each) { return function_[each].op == Op::Scatter; }))
      continue;
    int64_t gain = -passes::storing_cost(function_[value].type);
    if (node.op == Op::Product) gain -= passes::storing_cost(node.type);
    for (const Value each : function_.values()) {
      const Node& work = function_[each];
      if (computed[each] && needed[each] && is_elementwise(work.op) && work.type.domain == walk.domain)
        gain += passes::compute_cost(function_, work);
    }
    if (gain > 0) found.push_back(other);
  }
  return found;
}

/// In the last stage that can compute it on the side, or else in a new one.
void Assignment::put_in_memory(Value value) {
  const Walk pointwise{.domain = function_[value].type.domain,
                       .scatters = function_[value].op == Op::Scatter};
  for (const Value needed : needs_of(pointwise, {value}, next_stage()).in_memory) put_in_memory(needed);
  if (owner_[value] != kUnowned) return;
  for (int stage = next_stage(); stage-- > 0;) {
    if (walks_[stage].domain != pointwise.domain || walks_[stage].scatters || pointwise.scatters) continue;
    const auto [computed, in_memory] = needs_of(walks_[stage], {value}, stage);
    const auto is_out_of_reach = [&, &computed = computed](Value other) {
      return computed[other] && (owner_[other] > stage || is_shared_sum(function_[other]));
    };
    if (in_memory.empty() && std::ranges::none_of(function_.values(), is_out_of_reach)) {
      own({value}, stage);
      return;
    }
  }
  add_stage(pointwise, with_relatives(pointwise, value));
}

bool Assignment::add_traversal(const Walk& walk) {
  // A function that never names a source does not say whether the sources are the vertices.
  if (walk.map == Map::Src && std::ranges::count(function_.nodes, Map::Src, &Node::map) == 0) return false;
  const Flags local = available({});
  const Flags reachable = available(walk);
  const auto is_per_edge = [&](Value task) {
    return is_endpoint(walk.map) && domain_of(task) == Domain::Edge;
  };
  Values owned = take_pending([&](Value task) {
    if (function_[task].op == Op::OuterSum && is_shared_sum(function_[task]) &&
        !walk.has_blocks_of(domain_of(task)))
      return false;
    if (!is_ready(task, local)) return is_ready(task, reachable);
    return is_per_edge(task) && (is_shared_sum(function_[task]) ? reads_endpoint_ : reads_wide_row_)[task];
  });
  if (owned.empty()) return false;
  // First, since the stages that this adds may be a better place for what would come along.
  for (const Value value : needs_of(walk, owned, next_stage()).in_memory) put_in_memory(value);
  // Work that needs no traversal comes along, where it may share loads or products with work that does.
  const Values beside = take_pending([&](Value task) {
    if (!is_ready(task, local)) return false;
    return is_per_edge(task) ? has_product_[task] || reads_endpoint_[task]
                             : !has_product_[task] && domain_of(task) == walk.domain;
  });
  owned.insert(owned.end(), beside.begin(), beside.end());
  add_stage(walk, owned);
  return true;
}

/// Keyed products go first, since other traversals wait for them, and sums into tables last.
bool Assignment::add_keyed_traversal(bool for_products) {
  return std::ranges::any_of(Values(pending_), [&](Value task) {
    const Node& node = function_[task];
    if (node.map != Map::Key || !needs_traversal(node) || (node.op == Op::Product) != for_products)
      return false;
    const Walk walk = walk_by_key(function_, node);
    return available(walk)[task] && add_traversal(walk);
  });
}

void Assignment::add_pointwise_stage() {
  const Flags local = available({});
  const auto first = std::ranges::find_if(pending_, [&](Value task) { return is_ready(task, local); });
  ensure(first != pending_.end(), "no stage can make progress");
  const Domain domain = domain_of(*first);
  add_stage({domain},
            take_pending([&](Value task) { return is_ready(task, local) && domain_of(task) == domain; }));
}

void Assignment::keep_costly_edge_values() {
  std::vector<int> computed_by(function_.size(), kUnowned);
  Flags computed(function_.size());
  for (int stage = 0; stage < next_stage(); ++stage) {
    if (!walks_[stage].is_traversal() || walks_[stage].swept != Domain::Edge) continue;
    EdgeWork work = work_of(stage);
    for (const Value value : work.keep_costly(computed, EdgeWork::Keep::InMemory)) {
      owner_[value] = computed_by[value];
      cost_ += passes::storing_cost(function_[value].type);
    }
    cost_ += kTraversalCost + work.cost();
    const Flags visited = work.cone();
    for (const Value value : function_.values()) {
      if (!visited[value] || computed[value] || owner_[value] != kUnowned) continue;
      computed[value] = true;
      computed_by[value] = stage;
    }
  }
}

}  // namespace vicinal::plan
