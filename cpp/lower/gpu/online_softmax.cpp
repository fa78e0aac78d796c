#include "lower/gpu/online_softmax.h"

#include <algorithm>
#include <limits>

#include "ir/conditions.h"
#include "ir/rewrite.h"

namespace vicinal::lower::gpu {
namespace {

using namespace ir;

constexpr double kLowest = -std::numeric_limits<double>::infinity();
constexpr int kMostDepth = 8;

/// The sequence of which `shift` is the maximum, or zero in place of -inf.
Expr sequence_shifted_by(Expr shift) {
  const auto ungathered = [](Expr x) { return x.is(Op::Gather) && is_endpoint(x->map) ? x.arg(0) : x; };
  shift = ungathered(shift);
  if (!shift.is(Op::Select) || !shift.arg(1).is_constant(0)) return {};
  if (shift.arg(0) != eq(shift.arg(2), shift.like(kLowest))) return {};
  const Expr maximum = ungathered(shift.arg(2));
  return maximum.is(Op::ReduceMax) && is_endpoint(maximum->map) ? maximum.arg(0) : Expr{};
}

/// A term made with the running shift, and that shift in the term's own arrangement.
struct Online {
  Expr term;
  Expr shift;
};

class Shifter {
 public:
  Expr rewritten(Builder& builder, const Node& node, const Exprs& args) {
    if (node.op != Op::ReduceSum || !is_endpoint(node.map)) return {};
    const auto found = online(args[0], {}, kMostDepth);
    if (!found) return {};
    return builder.add(Op::ShiftedSum, node.type, {found->term, found->shift}, {}, node.map);
  }

 private:
  /// How many sweeps must have ended before `x` is known.
  size_t sweeps_before(Expr x) {
    const Function& function = x.builder->function();
    while (sweeps_.size() <= x.id) {
      const Node& node = function[sweeps_.size()];
      size_t most = 0;
      for (const Value arg : node.args) most = std::max(most, sweeps_[arg]);
      sweeps_.push_back(most + (is_reduction(node.op) ? 1 : 0));
    }
    return sweeps_[x.id];
  }

  /// `x` is only used where `known` holds.
  std::optional<Online> online(Expr x, Expr known, int depth) {
    if (x.is(Op::Exp)) return online_weight(x.arg(0), known);
    if (depth == 0) return std::nullopt;
    if (is_view(x->op)) {
      const auto inner = online(x.arg(0), known, depth - 1);
      if (!inner) return std::nullopt;
      return Online{x.builder->copy(x.node(), {inner->term}), x.builder->copy(x.node(), {inner->shift})};
    }
    if (const auto guarded = as_guard(x)) known = both(known, guarded->condition);
    for (size_t index = 0; index < x->args.size(); ++index) {
      const bool is_proportional = x.is(Op::Mul) || (x.is(Op::Div) && index == 0) ||
                                   (x.is(Op::Select) && index > 0 && x.arg(3 - index).is_constant(0));
      const auto inner = is_proportional ? online(x.arg(index), known, depth - 1) : std::nullopt;
      if (!inner) continue;
      Exprs args = x.args();
      args[index] = inner->term;
      const Expr term = x.builder->copy(x.node(), args);
      if (sweeps_before(term) == sweeps_before(inner->shift)) return Online{term, inner->shift};
    }
    return std::nullopt;
  }

  static std::optional<Online> online_weight(Expr exponent, Expr known) {
    const auto filtered = as_guard(exponent);
    if (filtered && !implies(known, filtered->condition)) return std::nullopt;
    const Expr difference = filtered ? filtered->value : exponent;
    if (!difference.is(Op::Sub)) return std::nullopt;
    const Expr score = difference.arg(0);
    const Expr sequence = filtered ? select(exponent.arg(0), score, score.like(kLowest)) : score;
    if (sequence_shifted_by(difference.arg(1)) != sequence || (filtered && exponent.arg(1) != difference))
      return std::nullopt;
    const Expr shift = apply(Op::Shift, {sequence});
    return Online{apply(Op::Exp, {sequence - shift}), shift};
  }

  std::vector<size_t> sweeps_;
};

}  // namespace

Function shift_sums_online(const Function& body) {
  Shifter shifter;
  return rewrite(body, [&](Builder& builder, const Node& node, const Exprs& args) {
    return shifter.rewritten(builder, node, args);
  });
}

}  // namespace vicinal::lower::gpu
