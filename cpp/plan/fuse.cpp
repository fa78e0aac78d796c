#include "plan/fuse.h"

#include <algorithm>
#include <functional>
#include <map>

#include "ir/rewrite.h"
#include "passes/cost.h"
#include "plan/edge_cost.h"
#include "support/error.h"

namespace vicinal::plan {
namespace {

using namespace ir;

constexpr int kUnowned = -1;
/// Per edge, for reading the indices and mispredicting the ends of rows.
constexpr int64_t kTraversalCost = 32;

/// Gives each output a node of its own to store, even if it is an input or repeats another.
Function with_distinct_outputs(Function function) {
  for (auto output = function.outputs.begin(); output != function.outputs.end(); ++output) {
    const Node& node = function[*output];
    if (node.op != Op::Input && std::find(function.outputs.begin(), output, *output) == output) continue;
    function.nodes.push_back({.op = Op::Detach, .type = node.type, .args = {*output}, .span = node.span});
    *output = function.size() - 1;
  }
  return function;
}

/// Decides which stage owns each value that must be computed exactly once. All others are recomputed at will.
class Assignment {
 public:
  Assignment(const Function& function, Map first) : function_(function), owner_(function.size(), kUnowned) {
    const std::vector<bool> live = function.ancestors(function.outputs);
    for (const Value value : function.values()) {
      const bool is_output = std::ranges::count(function.outputs, value) > 0;
      if (is_output || (live[value] && is_reduction(function[value].op))) pending_.push_back(value);
    }
    for (Map map = first; !pending_.empty(); map = opposite(map)) {
      if (add_traversal(map)) continue;
      map = opposite(map);
      if (!add_traversal(map)) add_pointwise_stage();
    }
    keep_costly_edge_values();
  }

  int64_t cost() const { return cost_; }

  Plan to_plan() const {
    Plan plan{.buffers = {},
              .inputs = function_.inputs().size(),
              .outputs = function_.outputs.size(),
              .stages = stages_};
    std::map<Value, size_t> buffer_of;
    const auto buffer = [&](Value value) {
      const auto [entry, is_new] = buffer_of.emplace(value, plan.buffers.size());
      if (is_new) plan.buffers.push_back(function_[value].type);
      return entry->second;
    };
    for (const Value input : function_.inputs()) buffer(input);
    for (const Value output : function_.outputs) buffer(output);
    // Last stage first, so that by a stage's turn it is known which of its values are read later.
    for (int index = static_cast<int>(stages_.size()); index-- > 0;) {
      Stage& stage = plan.stages[index];
      Values stored = owned_by(index);
      std::erase_if(stored, [&](Value value) { return !buffer_of.contains(value); });
      for (const Value value : stored) stage.writes.push_back(buffer(value));
      const EdgeWork work{function_, stage.map, stored, given_to(index)};
      const std::vector<bool> needed = work.cone();
      Rewriter rewriter(function_);
      for (const Value value : function_.values()) {
        if (!needed[value]) continue;
        if (work.given[value]) {
          rewriter[value] = rewriter.builder().input(function_[value].type);
          stage.reads.push_back(buffer(value));
        } else {
          rewriter.copy(value);
        }
      }
      stage.body = rewriter.builder().finish(rewriter.all(stored));
    }
    std::erase_if(plan.stages, [](const Stage& stage) { return stage.writes.empty(); });
    return plan;
  }

 private:
  int next_stage() const { return static_cast<int>(stages_.size()); }

  Values owned_by(int stage) const {
    Values owned;
    for (const Value value : function_.values()) {
      if (owner_[value] == stage) owned.push_back(value);
    }
    return owned;
  }

  std::vector<bool> given_to(int stage) const {
    std::vector<bool> given(function_.size());
    for (const Value value : function_.values()) {
      given[value] = function_[value].op == Op::Input || (owner_[value] != kUnowned && owner_[value] < stage);
    }
    return given;
  }

  EdgeWork work_of(int stage) const {
    return {function_, stages_[stage].map, owned_by(stage), given_to(stage)};
  }

  /// The values that `stage` could use if it went along `map`, or visited no edges for `Map::None`.
  std::vector<bool> available(int stage, Map map) const {
    const std::vector<bool> far =
        map == Map::None ? std::vector<bool>(function_.size()) : available(stage, Map::None);
    std::vector<bool> found = given_to(stage);
    for (const Value value : function_.values()) {
      const Node& node = function_[value];
      if (found[value]) continue;
      if (node.op == Op::Gather && node.map != Map::All && node.map != map) {
        found[value] = far[node.args[0]];
      } else if (!is_reduction(node.op) || node.map == map) {
        found[value] = std::ranges::all_of(node.args, [&](Value arg) { return found[arg]; });
      }
    }
    return found;
  }

  /// What a stage must compute at each of its points to produce `value`: a shared sum adds up its terms.
  Value term_of(Value value) const {
    const Node& node = function_[value];
    return is_reduction(node.op) && node.map == Map::All ? node.args[0] : value;
  }
  Domain domain_of(Value value) const { return function_[term_of(value)].type.domain; }

  Domain vertices_of(Map map) const {
    const bool bipartite = std::ranges::any_of(
        function_.nodes, [](const Node& node) { return node.type.domain == Domain::Source; });
    return map == Map::Src && bipartite ? Domain::Source : Domain::Vertex;
  }

  template <typename Takes>
  Values take_pending(const Takes& takes) {
    const auto taken = std::ranges::stable_partition(pending_, std::not_fn(takes));
    Values found(taken.begin(), taken.end());
    pending_.erase(taken.begin(), taken.end());
    return found;
  }

  void add_stage(Domain domain, Map map, const Values& owned) {
    for (const Value value : owned) owner_[value] = next_stage();
    stages_.push_back({.domain = domain, .map = map});
  }

  bool add_traversal(Map map) {
    const std::vector<bool> local = available(next_stage(), Map::None);
    const std::vector<bool> reachable = available(next_stage(), map);
    const auto needs_edges = [&](Value value) { return reachable[term_of(value)] && !local[term_of(value)]; };
    Values owned = take_pending(needs_edges);
    if (owned.empty()) return false;
    store_far_rows({function_, map, owned, given_to(next_stage())});
    const Domain domain = vertices_of(map);
    const Values beside =
        take_pending([&](Value value) { return local[term_of(value)] && domain_of(value) == domain; });
    owned.insert(owned.end(), beside.begin(), beside.end());
    add_stage(domain, map, owned);
    return true;
  }

  /// Rows that `work` reads at the far ends of edges must be in memory, written by an earlier stage.
  void store_far_rows(const EdgeWork& work) {
    const std::vector<bool> needed = work.cone();
    const Domain domain = vertices_of(opposite(work.map));
    for (const Value value : function_.values()) {
      const Node& node = function_[value];
      if (!needed[value] || work.given[value] || node.op != Op::Gather || node.map != opposite(work.map))
        continue;
      const Value row = node.args[0];
      if (work.given[row]) continue;
      std::erase(pending_, row);
      const int last = next_stage() - 1;
      if (last >= 0 && stages_[last].domain == domain && available(last, stages_[last].map)[row]) {
        owner_[row] = last;
      } else {
        add_stage(domain, Map::None, {row});
      }
    }
  }

  void add_pointwise_stage() {
    const std::vector<bool> local = available(next_stage(), Map::None);
    const auto ready = [&](Value value) { return static_cast<bool>(local[term_of(value)]); };
    const auto first = std::ranges::find_if(pending_, ready);
    ensure(first != pending_.end(), "no stage can make progress");
    const Domain domain = domain_of(*first);
    add_stage(domain, Map::None,
              take_pending([&](Value value) { return ready(value) && domain_of(value) == domain; }));
  }

  void keep_costly_edge_values() {
    const int64_t price = 2 * passes::scattered_access_cost({DType::F32});
    std::vector<int> computed_by(function_.size(), kUnowned);
    std::vector<bool> computed(function_.size());
    for (int stage = 0; stage < next_stage(); ++stage) {
      if (stages_[stage].map == Map::None) continue;
      EdgeWork work = work_of(stage);
      for (const Value value : work.keep_costly(computed, price)) {
        owner_[value] = computed_by[value];
        cost_ += price;
      }
      cost_ += kTraversalCost + work.cost();
      const std::vector<bool> visited = work.cone();
      for (const Value value : function_.values()) {
        if (!visited[value] || computed[value] || owner_[value] != kUnowned) continue;
        computed[value] = true;
        computed_by[value] = stage;
      }
    }
  }

  const Function& function_;
  std::vector<int> owner_;
  Values pending_;
  std::vector<Stage> stages_;
  int64_t cost_ = 0;
};

}  // namespace

Plan fuse_into_stages(const Function& function) {
  const Function distinct = with_distinct_outputs(function);
  const Assignment by_destination(distinct, Map::Dst);
  const Assignment by_source(distinct, Map::Src);
  return (by_source.cost() < by_destination.cost() ? by_source : by_destination).to_plan();
}

}  // namespace vicinal::plan
