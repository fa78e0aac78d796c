#include "lower/loops.h"

#include <algorithm>

namespace vicinal::lower {

using namespace ir;

namespace {

Ints attributes_of(const Layout& layout) {
  Ints ints{layout.offset};
  ints.insert(ints.end(), layout.strides.begin(), layout.strides.end());
  return ints;
}

/// The strides after a reshape that only adds or drops axes of length one.
std::optional<Ints> realigned(const Ints& strides, const Shape& from, const Shape& to) {
  Ints found(to.size(), 0);
  size_t source = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (source < from.size() && from[source] == 1) ++source;
    if (source == from.size() || from[source] != to[axis]) return std::nullopt;
    found[axis] = strides[source++];
  }
  return found;
}

}  // namespace

Expr new_array(Builder& builder, Op kind, const Type& row) {
  int64_t number = 0;
  for (const Node& node : builder.function().nodes) {
    if (node.op == kind) number = std::max(number, node.ints[0] + 1);
  }
  return builder.add(kind, row, {}, {number});
}

bool Layout::is_dense(const Shape& shape) const {
  const Ints dense = strides_of(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

std::optional<Layout> Layout::through(const Node& view, const Shape& from) const {
  const Shape& to = view.type.shape;
  Layout result = *this;
  if (view.op == Op::Reshape) {
    if (is_dense(from)) return Layout{offset, strides_of(to)};
    if (std::ranges::count(strides, 0) == std::ssize(strides)) return Layout{offset, Ints(to.size(), 0)};
    const std::optional<Ints> aligned = realigned(strides, from, to);
    return aligned ? std::optional(Layout{offset, *aligned}) : std::nullopt;
  }
  if (view.op == Op::Slice) result.offset += view.ints[1] * strides[view.ints[0]];
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (view.op == Op::Permute) result.strides[axis] = strides[view.ints[axis]];
    if (view.op == Op::Broadcast && from[axis] == 1) result.strides[axis] = 0;
  }
  return result;
}

Expr load(Expr array, Expr element, const Shape& shape, const Layout& layout) {
  return array.builder->add(Op::Load, {array.type().dtype, shape}, {array, element}, attributes_of(layout));
}

void store(Expr array, Expr element, Expr value, const Layout& layout) {
  array.builder->add(Op::Store, {}, {array, element, value}, attributes_of(layout));
}

void for_range(Expr begin, Expr end, Expr step, const std::function<void(Expr)>& body) {
  body(begin.builder->add(Op::For, kIndex, {begin, end, step}));
  begin.builder->add(Op::End, {});
}

void when(Expr condition, const std::function<void()>& body) {
  condition.builder->add(Op::If, {}, {condition});
  body();
  condition.builder->add(Op::End, {});
}

bool is_multiple(const Function& function, Value index, int64_t count) {
  const Node& node = function[index];
  const auto holds = [&](size_t arg) { return is_multiple(function, node.args[arg], count); };
  switch (node.op) {
    case Op::Const: return node.ints[0] % count == 0;
    case Op::Mul: return holds(0) || holds(1);
    case Op::Add: return holds(0) && holds(1);
    case Op::For: return holds(0) && holds(2);
    default: return false;
  }
}

Value end_of(const Function& function, Value opener) {
  Value value = opener;
  for (int depth = 1; depth > 0;) {
    const Op op = function[++value].op;
    depth += static_cast<int>(has(op, kOpens)) - static_cast<int>(op == Op::End);
  }
  return value;
}

}  // namespace vicinal::lower
