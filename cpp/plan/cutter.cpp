#include "plan/cutter.h"

#include <algorithm>
#include <utility>

#include "ir/rewrite.h"

namespace vicinal::plan {

using namespace ir;

Cutter::Cutter(Plan& plan, const Stage& stage, Function body) : plan_(plan), body_(std::move(body)) {
  for (const Value input : body_.inputs()) known_[input] = stage.reads[body_[input].ints[0]];
  for (size_t slot = 0; slot < stage.writes.size(); ++slot)
    wanted_.emplace(body_.outputs[slot], stage.writes[slot]);
}

Values Cutter::outputs(const std::function<bool(Value)>& matches) const {
  Values found;
  std::ranges::copy_if(body_.outputs, std::back_inserter(found),
                       [&](Value value) { return !known_.contains(value) && matches(value); });
  return found;
}

Stage Cutter::cut(const Walk& walk, Values roots) {
  std::ranges::sort(roots);
  roots.erase(std::ranges::unique(roots).begin(), roots.end());
  Stage stage{walk};
  const std::vector<bool> needed =
      body_.ancestors(roots, [&](Value value) { return known_.contains(value); });
  Rewriter rewriter(body_);
  for (const Value value : body_.values()) {
    if (!needed[value]) continue;
    rewriter[value] =
        known_.contains(value) ? rewriter.builder().input(body_[value].type) : rewriter.copy(value);
    if (known_.contains(value)) stage.reads.push_back(known_[value]);
  }
  Exprs results;
  for (const Value root : roots) {
    if (!wanted_.contains(root)) {
      wanted_.emplace(root, plan_.buffers.size());
      plan_.buffers.push_back(body_[root].type);
    }
    for (auto [entry, end] = wanted_.equal_range(root); entry != end; ++entry) {
      stage.writes.push_back(known_[root] = entry->second);
      results.push_back(rewriter[root]);
    }
  }
  stage.body = rewriter.builder().finish(results);
  return stage;
}

Stage Cutter::cut_alone(Value root) {
  return cut({body_[root].type.domain}, known_.contains(root) ? Values{} : Values{root});
}

bool is_plain_traversal(const Stage& stage) {
  return is_endpoint(stage.walk.map) && std::ranges::none_of(stage.body.nodes, is_matrix_product, &Node::op);
}

Plan split_traversals(Plan plan, const std::function<Stages(Plan&, const Stage&)>& split) {
  for (const Stage& stage : std::exchange(plan.stages, {})) {
    Stages parts = is_plain_traversal(stage) ? split(plan, stage) : Stages{};
    if (parts.empty()) parts = {stage};
    std::ranges::copy_if(parts, std::back_inserter(plan.stages),
                         [](const Stage& part) { return !part.writes.empty(); });
  }
  return plan;
}

}  // namespace vicinal::plan
