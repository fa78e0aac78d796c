#include "lower/grouping.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/error.h"

namespace vicinal::lower {

using namespace ir;

Ints squeezed(const Ints& per_axis, const Shape& shape) {
  Ints kept;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) kept.push_back(per_axis[axis]);
  }
  return kept;
}

Values operands_of(const Node& node) {
  if (node.op == Op::Load) return {};
  return node.op == Op::Store ? Values{node.args[2]} : node.args;
}

Grouping::Grouping(const Function& function) : function_(function), uses_(function.size()) {
  for (const Value value : function.values()) classify(value);
  cut_segments();
  assign_levels();
}

void Grouping::classify(Value value) {
  const Node& node = function_[value];
  TileUse& use = uses_[value];
  use.reference = {value, Layout::dense(node.type.shape)};
  const auto is_direct = [&](Value arg) { return uses_[arg].role == Role::Direct; };
  if (node.op == Op::Load || node.op == Op::Store)
    ensure(is_direct(node.args[1]), "an address depends on a tile");
  const bool is_tile = node.op == Op::Load || node.op == Op::Store || node.op == Op::Const ||
                       node.op == Op::Iota || is_rowwise(node.op);
  const bool is_scalar =
      node.type.shape.empty() && is_pure(function_, node) && !is_view(node.op) && node.op != Op::Iota;
  if (!is_tile || (is_scalar && std::ranges::all_of(node.args, is_direct))) return;

  use.role = Role::Virtual;
  if (node.op == Op::Const || node.op == Op::Iota) return;
  if (node.op == Op::Load && is_pure(function_, node)) {
    use.reference.layout = Layout::of(node);
    return;
  }
  if (is_view(node.op)) {
    const Reference& from = uses_[node.args[0]].reference;
    if (const auto layout = from.layout.through(node, function_[node.args[0]].type.shape)) {
      use.reference = {from.base, *layout};
      return;
    }
  }
  use.role = Role::Step;
  const Values operands = operands_of(node);
  use.shape = (operands.empty() ? node : function_[operands[0]]).type.shape;
}

/// A segment's stores all run last, so it ends wherever that would reorder accesses to an array.
void Grouping::cut_segments() {
  size_t segment = 0;
  std::set<Value> stored;
  std::map<Value, Shape> loaded;
  for (const Value value : function_.values()) {
    const Node& node = function_[value];
    TileUse& use = uses_[value];
    const bool accesses = use.role == Role::Step && (node.op == Op::Load || node.op == Op::Store);
    const Value array = accesses ? node.args[0] : kNoValue;
    const bool conflicts =
        node.op == Op::Load ? stored.contains(array) : loaded.contains(array) && loaded[array] != use.shape;
    if (conflicts || (node.op == Op::Address && uses_[node.args[0]].role != Role::Direct) ||
        (has(node.op, kEffect) && node.op != Op::Store && node.op != Op::Prefetch)) {
      ++segment;
      stored.clear();
      loaded.clear();
    }
    use.segment = segment;
    if (accesses && node.op == Op::Load) loaded[array] = use.shape;
    if (accesses && node.op == Op::Store) stored.insert(array);
  }
}

bool Grouping::is_aligned(Value step, Value operand) const {
  const auto& [base, layout] = uses_[operand].reference;
  const TileUse& made = uses_[base];
  const Shape& shape = uses_[step].shape;
  return made.role == Role::Step && made.segment == uses_[step].segment &&
         !is_row_reduction(function_[base].op) &&
         squeezed(made.shape, made.shape) == squeezed(shape, shape) && layout.offset == 0 &&
         layout.is_dense(shape);
}

bool Grouping::is_in_register(Value step, Value operand) const {
  return is_aligned(step, operand) && uses_[uses_[operand].reference.base].level == uses_[step].level;
}

void Grouping::assign_levels() {
  const auto for_each_use = [&](const auto& visit) {
    for (const Value step : function_.values() | std::views::reverse) {
      if (uses_[step].role != Role::Step && function_[step].op != Op::Address) continue;
      for (const Value operand : operands_of(function_[step]))
        visit(step, operand, uses_[uses_[operand].reference.base]);
    }
  };
  for_each_use([&](Value step, Value operand, TileUse& made) {
    if (made.segment == uses_[step].segment)
      made.level = std::max(made.level, uses_[step].level + (is_aligned(step, operand) ? 0 : 1));
  });
  for_each_use([&](Value step, Value operand, TileUse& made) {
    if (is_in_register(step, operand)) return;
    made.escapes = true;
    const Ints strides = squeezed(uses_[operand].reference.layout.strides, uses_[step].shape);
    made.is_splatted = made.is_splatted || (!strides.empty() && strides.back() != 1);
  });
}

}  // namespace vicinal::lower
