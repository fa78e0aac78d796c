#include "passes/save.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "ir/rewrite.h"
#include "passes/cost.h"

namespace vicinal::passes {
namespace {

using namespace ir;

// Each trial walks the function, so their number is bounded.
constexpr int kMostTrials = 256;

/// A value that can be read back from a larger one: a reshape of it, or a concatenation that holds it.
struct Container {
  Value value;
  int64_t start = 0;
};

class Halver {
 public:
  Halver(const Function& joint, size_t inputs, size_t outputs, const Values& waypoints)
      : joint_(joint),
        waypoints_(waypoints),
        inputs_(static_cast<int64_t>(inputs)),
        results_(joint.outputs.begin(), joint.outputs.begin() + static_cast<ptrdiff_t>(outputs)),
        gradients_(joint.outputs.begin() + static_cast<ptrdiff_t>(outputs),
                   joint.outputs.end() - std::ssize(waypoints)),
        in_forward_(joint.ancestors(results_)) {}

  Halves run() {
    for (const Value result : results_) {
      if (joint_[result].type.domain != Domain::Edge && !joint_[result].args.empty()) note_result(result);
    }
    const size_t primal_results = results_.size();
    Halves halves;
    halves.passed_on = take_passed_on();
    choose_kept();
    halves.backward = build_backward(halves.saved);
    halves.forward = build_forward();
    const auto became = std::span(joint_.outputs).last(waypoints_.size());
    for (size_t output = primal_results; output < results_.size(); ++output) {
      if (const auto found = std::ranges::find(became, results_[output]); found != became.end())
        halves.waypoints.emplace(output, waypoints_[found - became.begin()]);
    }
    return halves;
  }

 private:
  /// Results are stored anyway, so they and their parts cost nothing to keep.
  void note_result(Value value) {
    in_results_.insert(value);
    const Node& node = joint_[value];
    if (node.op != Op::Reshape && node.op != Op::Concat) return;
    int64_t start = 0;
    for (const Value part : node.args) {
      if (!in_results_.contains(part) && !joint_[part].args.empty()) {
        containers_.emplace(part, Container{value, start});
        note_result(part);
      }
      if (node.op == Op::Concat) start += joint_[part].type.shape[node.ints[0]];
    }
  }

  bool is_cotangent(Value value) const {
    return joint_[value].op == Op::Input && joint_[value].ints[0] >= inputs_;
  }

  std::map<size_t, size_t> take_passed_on() {
    std::map<size_t, size_t> found;
    for (size_t index = 0; index < gradients_.size(); ++index) {
      if (is_cotangent(gradients_[index])) found.emplace(index, joint_[gradients_[index]].ints[0]);
    }
    std::erase_if(gradients_, [&](Value gradient) { return is_cotangent(gradient); });
    return found;
  }

  /// Whether only backward can or should compute each value. A reduction that needs no cotangent rides
  /// along in forward, if forward goes over the edges in its direction anyway.
  std::vector<bool> find_late() const {
    std::set<Map> traversed;
    for (const Value value : joint_.values()) {
      if (in_forward_[value] && is_reduction(joint_[value].op)) traversed.insert(joint_[value].map);
    }
    std::vector<bool> late(joint_.size());
    for (const Value value : joint_.values()) {
      const Node& node = joint_[value];
      late[value] = is_cotangent(value) || (is_reduction(node.op) && !traversed.contains(node.map)) ||
                    std::ranges::any_of(node.args, [&](Value arg) { return late[arg]; });
    }
    return late;
  }

  bool is_costly_product(const Node& node) const {
    if (node.op != Op::Product) return false;
    return node.type.domain != Domain::Edge || node.map == Map::Key ||
           compute_cost(joint_, node) > storing_cost(node.type);
  }

  std::vector<bool> needed_by_backward() const {
    return joint_.ancestors(gradients_, [&](Value value) { return kept_[value]; });
  }

  /// For one vertex and one edge. Beside those, shared values take no room.
  int64_t saved_bytes(const std::vector<bool>& needed) const {
    int64_t bytes = 0;
    for (const Value value : joint_.values()) {
      const Type& type = joint_[value].type;
      if (needed[value] && kept_[value] && !in_results_.contains(value) && type.domain != Domain::Shared)
        bytes += type.row_bytes();
    }
    return bytes;
  }

  /// Starts from the reductions and products, and moves on to values made from them while that takes no
  /// more room.
  void choose_kept() {
    const std::vector<bool> late = find_late();
    std::vector<bool> is_derived(joint_.size());
    for (const Value value : joint_.values()) {
      const Node& node = joint_[value];
      const bool is_costly = is_reduction(node.op) || (in_forward_[value] && is_costly_product(node));
      kept_.push_back(in_results_.contains(value) || (is_costly && !late[value]));
      if (late[value] || in_results_.contains(value)) continue;
      is_derived[value] =
          kept_[value] || (node.type.domain != Domain::Edge &&
                           std::ranges::any_of(node.args, [&](Value arg) { return is_derived[arg]; }));
    }
    std::vector<bool> needed = needed_by_backward();
    int trials = 0;
    for (const Value value : joint_.values()) {
      if (!needed[value] || !is_derived[value] || kept_[value] || is_view(joint_[value].op)) continue;
      if (++trials > kMostTrials) break;
      const int64_t before = saved_bytes(needed);
      kept_[value] = true;
      const std::vector<bool> needed_with_it = needed_by_backward();
      kept_[value] = saved_bytes(needed_with_it) <= before;
      if (kept_[value]) needed = needed_with_it;
    }
  }

  Expr restore(Value value, Rewriter& rewriter, std::vector<size_t>& saved) {
    if (rewriter[value]) return rewriter[value];
    const Type& type = joint_[value].type;
    if (const auto found = containers_.find(value); found != containers_.end()) {
      const Node& container = joint_[found->second.value];
      const Expr whole = restore(found->second.value, rewriter, saved);
      if (container.op == Op::Reshape) return rewriter[value] = reshape(whole, type.shape);
      const int64_t axis = container.ints[0];
      return rewriter[value] = slice(whole, axis, found->second.start, type.shape[axis]);
    }
    saved.push_back(std::ranges::find(results_, value) - results_.begin());
    if (saved.back() == results_.size()) results_.push_back(value);
    return rewriter[value] = rewriter.builder().input(type);
  }

  Function build_backward(std::vector<size_t>& saved) {
    const std::vector<bool> needed = needed_by_backward();
    Rewriter rewriter(joint_);
    for (const Value input : joint_.inputs()) rewriter.copy(input);
    for (const Value value : joint_.values()) {
      if (needed[value]) kept_[value] ? restore(value, rewriter, saved) : rewriter.copy(value);
    }
    return rewriter.builder().finish(rewriter.all(gradients_));
  }

  Function build_forward() const {
    const std::vector<bool> needed = joint_.ancestors(results_);
    Rewriter rewriter(joint_);
    for (const Value value : joint_.values()) {
      if (needed[value] || (joint_[value].op == Op::Input && joint_[value].ints[0] < inputs_))
        rewriter.copy(value);
    }
    return rewriter.builder().finish(rewriter.all(results_));
  }

  const Function& joint_;
  const Values& waypoints_;
  int64_t inputs_;
  Values results_;
  Values gradients_;
  std::vector<bool> in_forward_;
  std::set<Value> in_results_;
  std::map<Value, Container> containers_;
  std::vector<bool> kept_;
};

}  // namespace

Halves recompute_or_save(const Function& joint, size_t inputs, size_t outputs, const Values& waypoints) {
  return Halver(joint, inputs, outputs, waypoints).run();
}

}  // namespace vicinal::passes
