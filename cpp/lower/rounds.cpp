#include "lower/rounds.h"

#include <algorithm>

#include "passes/cost.h"

namespace vicinal::lower {
namespace {

using namespace ir;
using Flags = std::vector<bool>;
using plan::is_shared_sum;

/// A division or anything slower holds up the whole row that waits for it.
constexpr int kLeastCostToBatch = info(Op::Div).cost;
/// In instructions for each vector. The room that a block takes in the cache counts too.
constexpr int64_t kKeepingCost = 4;
// Each trial walks the function, so their number is bounded.
constexpr int kMostTrials = 256;

bool is_dense(const Node& node) { return is_matrix_product(node.op); }

int64_t vectors_in(const Type& type) { return (type.elements() + 7) / 8; }

class Planner {
 public:
  Planner(const plan::Stage& stage, BlockMemory memory)
      : walk_(stage.walk),
        body_(stage.body),
        is_lavish_(memory == BlockMemory::Ample && walk_.domain != Domain::Shared &&
                   std::ranges::any_of(body_.nodes, is_dense)),
        batched_(is_lavish_ ? find_batched() : Flags(body_.size())),
        round_(body_.size()),
        in_block_(body_.size()) {
    for (const Value value : body_.values()) {
      for (const Value arg : body_[value].args) {
        const bool waits = is_dense(body_[value]) || (batched_[value] && !batched_[arg]);
        round_[value] = std::max(round_[value], round_[arg] + (waits ? 1 : 0));
      }
    }
  }

  std::vector<Round> run() {
    rounds_.resize(std::ranges::max(round_) + 1);
    for (size_t round = 0; round < rounds_.size(); ++round) {
      fill(round);
      if (is_lavish_) keep_costly_for(round);
      for (const Value value : rounds_[round].kept) in_block_[value] = true;
      for (const Value value : body_.values()) in_block_[value] = in_block_[value] || follows(round, value);
    }
    return rounds_;
  }

 private:
  bool has_rows_in_blocks(Value value) const { return walk_.has_blocks_of(body_[value].type.domain); }

  /// The costly scalars, and the cheap ones that lead from one of those to another.
  Flags find_batched() const {
    const auto is_scalar = [&](Value value) { return body_[value].type.elements() == 1; };
    const auto can_batch = [&](Value value) {
      const Node& node = body_[value];
      return has_rows_in_blocks(value) && (is_elementwise(node.op) || is_view(node.op)) && is_scalar(value) &&
             std::ranges::all_of(node.args, is_scalar);
    };
    Values costly;
    Flags batched(body_.size());
    for (const Value value : body_.values()) {
      const Node& node = body_[value];
      if (!can_batch(value)) continue;
      const bool is_costly = is_float(node.type.dtype) && info(node.op).cost >= kLeastCostToBatch;
      if (is_costly) costly.push_back(value);
      batched[value] = is_costly || std::ranges::any_of(node.args, [&](Value arg) { return batched[arg]; });
    }
    const Flags leads_to_costly = body_.ancestors(costly, [&](Value value) { return !batched[value]; });
    for (const Value value : body_.values()) batched[value] = batched[value] && leads_to_costly[value];
    return batched;
  }

  /// Whether `value` is computed on whole blocks, right after the loop of `round`.
  bool follows(size_t round, Value value) const {
    return round_[value] == round + 1 && (is_dense(body_[value]) || batched_[value]);
  }

  /// The arguments that such a value takes a block of.
  Values block_arguments(Value value) const {
    Values args = body_[value].args;
    if (is_dense(body_[value])) {
      args.resize(body_[value].op == Op::Product ? 1 : 2);
    } else {
      std::erase_if(args, [&](Value arg) { return batched_[arg] || body_[arg].op == Op::Const; });
    }
    return args;
  }

  void fill(size_t number) {
    Round& round = rounds_[number];
    for (size_t slot = 0; slot < body_.outputs.size(); ++slot) {
      const Node& node = body_[body_.outputs[slot]];
      if (round_[body_.outputs[slot]] == number && !(is_dense(node) && is_shared_sum(node)))
        round.outputs.push_back(slot);
    }
    const auto is_kept = [&](Value value) {
      return in_block_[value] || std::ranges::count(round.kept, value) > 0;
    };
    const auto keep = [&](Value value) {
      if (!is_kept(value)) round.kept.push_back(value);
    };
    Values later;
    for (const Value value : body_.values()) {
      if (follows(number, value)) {
        (batched_[value] ? round.scalars : round.products).push_back(value);
        std::ranges::for_each(block_arguments(value), keep);
      } else if (round_[value] > number) {
        later.push_back(value);
      }
    }
    // A reduction is not worth repeating.
    const Flags needed_later = body_.ancestors(later, is_kept);
    for (const Value value : body_.values()) {
      if (needed_later[value] && round_[value] == number && is_reduction(body_[value].op) &&
          !is_shared_sum(body_[value]))
        keep(value);
    }
  }

  /// What the loop of a round computes or reads.
  Flags cone_of(const Round& round) const {
    Values roots = round.kept;
    for (const size_t slot : round.outputs) roots.push_back(body_.outputs[slot]);
    return body_.ancestors(roots, [&](Value value) { return in_block_[value]; });
  }

  int64_t cost_of(const Flags& cone) const {
    int64_t cost = 0;
    for (const Value value : body_.values()) {
      const Node& node = body_[value];
      if (!cone[value] || !has_rows_in_blocks(value)) continue;
      const bool is_loaded = in_block_[value] || node.op == Op::Input || node.op == Op::Gather;
      cost += is_loaded ? vectors_in(node.type) : passes::compute_cost(body_, node);
    }
    return cost;
  }

  /// Has earlier loops keep what this one would otherwise spend more on.
  void keep_costly_for(size_t round) {
    Flags cone = cone_of(rounds_[round]);
    int trials = 0;
    // Last values first: keeping one of those makes everything before it unnecessary.
    for (const Value value : body_.values() | std::views::reverse) {
      if (!cone[value] || in_block_[value] || !has_rows_in_blocks(value) || info(body_[value].op).cost == 0)
        continue;
      const auto earlier = std::ranges::find_if(cones_, [&](const Flags& other) { return other[value]; });
      if (earlier == cones_.end()) continue;
      if (++trials > kMostTrials) break;
      const int64_t without_it = cost_of(cone);
      in_block_[value] = true;
      const Flags smaller = cone_of(rounds_[round]);
      in_block_[value] = cost_of(smaller) + kKeepingCost * vectors_in(body_[value].type) < without_it;
      if (!in_block_[value]) continue;
      cone = smaller;
      rounds_[earlier - cones_.begin()].kept.push_back(value);
      std::erase(rounds_[round].kept, value);
    }
    cones_.push_back(cone);
  }

  const plan::Walk& walk_;
  const Function& body_;
  bool is_lavish_;
  Flags batched_;
  /// How many rounds must have ended before each value is known.
  std::vector<size_t> round_;
  Flags in_block_;
  std::vector<Round> rounds_;
  /// Of the rounds so far.
  std::vector<Flags> cones_;
};

}  // namespace

std::vector<Round> plan_rounds(const plan::Stage& stage, BlockMemory memory) {
  return Planner(stage, memory).run();
}

}  // namespace vicinal::lower
