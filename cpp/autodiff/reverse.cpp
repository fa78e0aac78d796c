#include "autodiff/reverse.h"

#include <algorithm>

#include "autodiff/cotangent.h"
#include "ir/rewrite.h"

namespace vicinal::autodiff {
namespace {

using namespace ir;

Mask active_values(const Function& function, const Mask& wanted) {
  Mask active(function.size());
  for (const Value value : function.values()) {
    const Node& node = function[value];
    if (!is_float(node.type.dtype) || node.op == Op::Detach) continue;
    active[value] = node.op == Op::Input
                        ? wanted.at(node.ints[0])
                        : std::ranges::any_of(node.args, [&](Value arg) { return active[arg]; });
  }
  return active;
}

/// From the cotangents that values are seeded with to those that they end up with.
std::vector<Cotangent> sweep_back(const Function& primal, Rewriter& copies, const Mask& active,
                                  std::vector<Cotangent> cotangents) {
  for (const Value value : primal.values() | std::views::reverse) {
    if (!cotangents[value].value) continue;
    const Node& node = primal[value];
    copies.builder().set_span(node.span);
    // The copy may be an equal node whose commuting arguments stand in the other order.
    const bool swapped = copies[value].args() != copies.all(node.args);
    for (size_t index = 0; index < node.args.size(); ++index) {
      if (!active[node.args[index]]) continue;
      Cotangent& total = cotangents[node.args[index]];
      total = total + propagate(copies[value], swapped ? 1 - index : index, cotangents[value]);
    }
  }
  return cotangents;
}

/// A waypoint's cotangent comes without a reach. It stems from a gradient of the outputs, so it has theirs.
void seed_waypoints(const Function& primal, Rewriter& copies, const Mask& active, const Values& waypoints,
                    std::vector<Cotangent>& seeds) {
  std::vector<Cotangent> usual(primal.size());
  for (const Value output : primal.outputs) {
    if (active[output]) usual[output] = {copies[output].like(1)};
  }
  usual = sweep_back(primal, copies, active, usual);
  for (const Value waypoint : waypoints) {
    const Expr seed = copies.builder().input(primal[waypoint].type);
    if (usual[waypoint].value) seeds[waypoint] = seeds[waypoint] + Cotangent{seed, usual[waypoint].reach};
  }
}

}  // namespace

Mask active_outputs(const Function& primal, const Mask& wanted) {
  const Mask active = active_values(primal, wanted);
  Mask found;
  for (const Value output : primal.outputs) found.push_back(active[output]);
  return found;
}

Values waypoints_of(const Function& primal, const Mask& wanted) {
  const auto multiplies_edges = [](const Node& node) {
    return node.op == Op::Product && node.type.domain == Domain::Edge;
  };
  if (std::ranges::none_of(primal.nodes, multiplies_edges)) return {};
  const Mask active = active_values(primal, wanted);
  Values found;
  std::ranges::copy_if(primal.values(), std::back_inserter(found), [&](Value value) {
    const Node& node = primal[value];
    return active[value] && (node.op == Op::Product || (node.op == Op::ReduceSum && is_endpoint(node.map)));
  });
  return found;
}

Function differentiate(const Function& primal, const Mask& wanted, const Mask& seeded,
                       const Values& waypoints) {
  Rewriter rewriter(primal);
  Builder& builder = rewriter.builder();
  for (const Value value : primal.values()) rewriter.copy(value);

  const Mask active = active_values(primal, wanted);
  std::vector<Cotangent> seeds(primal.size());
  Values seeded_waypoints;
  for (size_t index = 0; index < seeded.size(); ++index) {
    if (!seeded[index]) continue;
    if (index < primal.outputs.size()) {
      const Value output = primal.outputs[index];
      seeds[output] = seeds[output] + Cotangent{builder.input(primal[output].type)};
    } else {
      seeded_waypoints.push_back(waypoints.at(index - primal.outputs.size()));
    }
  }
  if (!seeded_waypoints.empty()) seed_waypoints(primal, rewriter, active, seeded_waypoints, seeds);
  const std::vector<Cotangent> cotangents = sweep_back(primal, rewriter, active, seeds);

  Exprs outputs = rewriter.all(primal.outputs);
  for (const Value input : primal.inputs()) {
    if (!wanted.at(primal[input].ints[0])) continue;
    outputs.push_back(cotangents[input].value ? cotangents[input].cleaned() : rewriter[input].like(0));
  }
  for (const Value waypoint : waypoints) outputs.push_back(rewriter[waypoint]);
  return builder.finish(outputs);
}

Function drop_detach(const Function& function) {
  return rewrite(function, [](Builder&, const Node& node, const Exprs& args) {
    return node.op == Op::Detach ? args[0] : Expr{};
  });
}

Function gradient(const Function& primal, const Mask& wanted, const Mask& seeded, const Values& waypoints) {
  Function joint = differentiate(primal, wanted, seeded, waypoints);
  const Values given(joint.outputs.end() - std::ssize(waypoints), joint.outputs.end());
  joint.outputs = {joint.outputs.begin() + std::ssize(primal.outputs),
                   joint.outputs.end() - std::ssize(given)};
  Rewriter rewriter(joint);
  for (const Value input : joint.inputs()) rewriter.copy(input);
  for (const Value value : given) rewriter[value] = rewriter.builder().input(joint[value].type);
  const std::vector<bool> needed =
      joint.ancestors(joint.outputs, [&](Value value) { return static_cast<bool>(rewriter[value]); });
  for (const Value value : joint.values()) {
    if (needed[value] && !rewriter[value]) rewriter.copy(value);
  }
  return rewriter.finish();
}

}  // namespace vicinal::autodiff
