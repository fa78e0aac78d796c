// What the rewrites of a plan share: cutting one traversal into several stages.
#pragma once

#include <functional>
#include <map>

#include "plan/plan.h"

namespace vicinal::plan {

using Stages = std::vector<Stage>;

/// One stage's body, with a buffer for each of its inputs and outputs, from which smaller stages are cut.
class Cutter {
 public:
  Cutter(Plan& plan, const Stage& stage, ir::Function body);

  /// The outputs that no stage has computed yet and that `matches`.
  ir::Values outputs(const std::function<bool(ir::Value)>& matches = [](ir::Value) { return true; }) const;
  /// A stage that computes `roots` from what is known, after which they are known too.
  Stage cut(const Walk& walk, ir::Values roots);
  /// A loop over the points of `root`, which is empty if that is known already.
  Stage cut_alone(ir::Value root);

 private:
  Plan& plan_;
  ir::Function body_;
  std::map<ir::Value, size_t> known_;
  std::multimap<ir::Value, size_t> wanted_;
};

/// Along an endpoint, and without matrix products.
bool is_plain_traversal(const Stage& stage);

/// Replaces each plain traversal with what `split` makes of it, which is nothing to leave it as it is.
Plan split_traversals(Plan plan, const std::function<Stages(Plan&, const Stage&)>& split);

}  // namespace vicinal::plan
