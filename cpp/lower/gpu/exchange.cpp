#include "lower/gpu/exchange.h"

#include <algorithm>
#include <set>
#include <span>

#include "passes/fold.h"

namespace vicinal::lower::gpu {
namespace {

using namespace ir;
using passes::folded;

struct Need {
  int64_t lane;
  int64_t offset;
};

/// What each lane that has an element in `slot` of the view needs from the source.
std::vector<Need> needs_of(const View& view, int64_t slot, const Group& group) {
  const Spread spread(elements_of(view.shape), group);
  std::vector<Need> needs;
  for (int64_t lane = 0; lane < group.lanes && spread.element_at(lane, slot) < spread.elements; ++lane)
    needs.push_back({lane, offset_of(spread.element_at(lane, slot), view.shape, view.layout)});
  return needs;
}

std::set<int64_t> slots_of(const std::vector<Need>& needs, const Spread& source, int64_t run) {
  std::set<int64_t> slots;
  for (const Need& need : needs) slots.insert(source.slot_of(need.offset * run));
  return slots;
}

Expr from_lane(Expr x, Expr lane) { return x.builder->add(Op::FromLane, x.type(), {x, lane}); }

Expr shuffled(const Held& source, const std::set<int64_t>& slots, const Chunk::Offset& offset) {
  const Spread& spread = source.spread;
  const auto times = [](Expr x, int64_t factor) { return folded(x * static_cast<double>(factor)); };
  const auto over = [](Expr x, int64_t divisor) { return folded(x / static_cast<double>(divisor)); };
  const auto modulo = [](Expr x, int64_t power) { return folded(x & static_cast<double>(power - 1)); };
  const Expr element = times(folded(offset.variable + static_cast<double>(offset.constant)), source.run);
  const Expr vector = over(element, spread.vector);
  const Expr lane = times(modulo(vector, spread.width), spread.copies);
  const Expr wanted = times(over(vector, spread.width), spread.vector) + modulo(element, spread.vector);
  Expr result;
  for (const int64_t slot : slots) {
    const Expr candidate = spread.width == 1 ? source.slots[slot] : from_lane(source.slots[slot], lane);
    result =
        result ? select(eq(wanted, wanted.like(static_cast<double>(slot))), candidate, result) : candidate;
  }
  return result;
}

Expr tree_of(Op combiner, std::span<const Expr> terms) {
  if (terms.size() == 1) return terms[0];
  const Expr left = tree_of(combiner, terms.first(terms.size() / 2));
  return apply(combiner, {left, tree_of(combiner, terms.last(terms.size() / 2))});
}

}  // namespace

size_t slots_mixed(const Spread& source, const View& view, const Group& group) {
  size_t most = 0;
  for (int64_t slot = 0; slot < Spread(elements_of(view.shape), group).slots(); ++slot)
    most = std::max(most, slots_of(needs_of(view, slot, group), source, 1).size());
  return most;
}

Exprs rearranged(const Held& source, const View& view, const Chunk& chunk, const Group& group) {
  const Spread& spread = source.spread;
  if (spread.elements == source.run) return Exprs(chunk.spread().vector, source.slots[0]);
  Exprs found;
  for (const Chunk::Offset& offset : chunk.offsets(view.shape, view.layout)) {
    const std::vector<Need> needs = needs_of(view, chunk.first_slot() + std::ssize(found), group);
    const std::set<int64_t> slots = slots_of(needs, spread, source.run);
    const auto is_at_hand = [&](const Need& need) {
      return spread.element_at(need.lane, *slots.begin()) / source.run == need.offset;
    };
    found.push_back(std::ranges::all_of(needs, is_at_hand) ? source.slots[*slots.begin()]
                                                           : shuffled(source, slots, offset));
  }
  return found;
}

Held reduced_in_runs(Op combiner, const Held& terms, int64_t run, Expr lane) {
  const Spread& spread = terms.spread;
  const int64_t in_lane = std::min(run, spread.vector);
  const int64_t slots_in_run =
      (run + spread.width * spread.vector - 1) / (spread.width * spread.vector) * in_lane;
  Held totals{spread, {}, run};
  for (int64_t first = 0; first < spread.slots(); first += slots_in_run) {
    Expr total;
    for (int64_t slot = first; slot < first + slots_in_run; slot += in_lane) {
      const Expr part = tree_of(combiner, std::span(terms.slots).subspan(slot, in_lane));
      total = total ? apply(combiner, {total, part}) : part;
    }
    for (int64_t apart = 1; apart < spread.width && apart * spread.vector < run; apart *= 2)
      total = apply(combiner, {total, from_lane(total, lane ^ static_cast<double>(apart * spread.copies))});
    totals.slots.insert(totals.slots.end(), slots_in_run, total);
  }
  return totals;
}

}  // namespace vicinal::lower::gpu
