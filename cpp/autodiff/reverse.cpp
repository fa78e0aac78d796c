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

}  // namespace

Mask active_outputs(const Function& primal, const Mask& wanted) {
  const Mask active = active_values(primal, wanted);
  Mask found;
  for (const Value output : primal.outputs) found.push_back(active[output]);
  return found;
}

Function differentiate(const Function& primal, const Mask& wanted, const Mask& seeded) {
  Rewriter rewriter(primal);
  Builder& builder = rewriter.builder();
  for (const Value value : primal.values()) rewriter.copy(value);

  std::vector<Cotangent> cotangents(primal.size());
  const auto accumulate = [&](Value value, const Cotangent& term) {
    cotangents[value] = cotangents[value] + term;
  };
  for (size_t index = 0; index < primal.outputs.size(); ++index) {
    const Value output = primal.outputs[index];
    if (seeded.at(index)) accumulate(output, {builder.input(primal[output].type)});
  }

  const Mask active = active_values(primal, wanted);
  for (const Value value : primal.values() | std::views::reverse) {
    if (!cotangents[value].value) continue;
    const Node& node = primal[value];
    builder.set_span(node.span);
    // The copy may be an equal node whose commuting arguments stand in the other order.
    const bool swapped = rewriter[value].args() != rewriter.all(node.args);
    for (size_t index = 0; index < node.args.size(); ++index) {
      if (!active[node.args[index]]) continue;
      accumulate(node.args[index],
                 propagate(rewriter[value], swapped ? 1 - index : index, cotangents[value]));
    }
  }

  Exprs outputs = rewriter.all(primal.outputs);
  for (const Value input : primal.inputs()) {
    if (!wanted.at(primal[input].ints[0])) continue;
    outputs.push_back(cotangents[input].value ? cotangents[input].cleaned() : rewriter[input].like(0));
  }
  return builder.finish(outputs);
}

Function drop_detach(const Function& function) {
  return rewrite(function, [](Builder&, const Node& node, const Exprs& args) {
    return node.op == Op::Detach ? args[0] : Expr{};
  });
}

Function gradient(const Function& primal, const Mask& wanted, const Mask& seeded) {
  Function joint = differentiate(primal, wanted, seeded);
  joint.outputs.erase(joint.outputs.begin(), joint.outputs.begin() + std::ssize(primal.outputs));
  return joint;
}

}  // namespace vicinal::autodiff
