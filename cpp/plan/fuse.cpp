#include "plan/fuse.h"

#include <algorithm>
#include <map>

#include "ir/rewrite.h"
#include "plan/assignment.h"

namespace vicinal::plan {
namespace {

using namespace ir;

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

Plan to_plan(const Function& function, const Assignment& assignment) {
  Plan plan{
      .buffers = {}, .inputs = function.inputs().size(), .outputs = function.outputs.size(), .stages = {}};
  std::map<Value, size_t> buffer_of;
  const auto buffer = [&](Value value) {
    const auto [entry, is_new] = buffer_of.emplace(value, plan.buffers.size());
    if (is_new) plan.buffers.push_back(function[value].type);
    return entry->second;
  };
  for (const Value input : function.inputs()) buffer(input);
  for (const Value output : function.outputs) buffer(output);
  // Last stage first, so that by a stage's turn it is known which of its values are read later.
  for (int index = static_cast<int>(assignment.walks().size()); index-- > 0;) {
    EdgeWork work = assignment.work_of(index);
    std::erase_if(work.roots, [&](Value value) { return !buffer_of.contains(value); });
    if (work.roots.empty()) continue;
    Stage& stage = plan.stages.emplace_back(Stage{work.walk});
    for (const Value value : work.roots) stage.writes.push_back(buffer(value));
    if (work.walk.key != kNoValue) work.roots.push_back(work.walk.key);
    const std::vector<bool> needed = work.cone();
    Rewriter rewriter(function);
    for (const Value value : function.values()) {
      if (!needed[value]) continue;
      rewriter[value] =
          work.given[value] ? rewriter.builder().input(function[value].type) : rewriter.copy(value);
      if (work.given[value]) stage.reads.push_back(buffer(value));
    }
    if (work.walk.key != kNoValue) stage.walk.key = rewriter[work.walk.key].id;
    work.roots.resize(stage.writes.size());
    stage.body = rewriter.builder().finish(rewriter.all(work.roots));
  }
  std::ranges::reverse(plan.stages);
  return plan;
}

}  // namespace

Plan fuse_into_stages(const Function& function) {
  const Function distinct = with_distinct_outputs(function);
  const Assignment by_destination(distinct, Map::Dst);
  const Assignment by_source(distinct, Map::Src);
  return to_plan(distinct, by_source.cost() < by_destination.cost() ? by_source : by_destination);
}

}  // namespace vicinal::plan
