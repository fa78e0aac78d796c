#include "ir/verify.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "ir/text.h"
#include "support/error.h"

namespace vicinal::ir {
namespace {

bool has_axis(const Type& type, int64_t axis) { return axis >= 0 && axis < std::ssize(type.shape); }

/// The type with `axis` blanked out, for comparing everything else.
Type without_length(Type type, int64_t axis) {
  type.shape.at(axis) = 0;
  return type;
}

bool is_legal_view(const Node& node, const Type& from) {
  const Type& to = node.type;
  if (from.with(to.shape) != to) return false;
  if (node.op == Op::Reshape) return from.elements() == to.elements();
  if (from.shape.size() != to.shape.size()) return false;
  if (node.op == Op::Broadcast) {
    return std::ranges::equal(from.shape, to.shape, [](int64_t a, int64_t b) { return a == b || a == 1; });
  }
  if (node.op == Op::Permute) {
    Ints axes(from.shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    return std::ranges::is_permutation(node.ints, axes) &&
           std::ranges::equal(node.ints, to.shape, {}, [&](int64_t axis) { return from.shape[axis]; });
  }
  if (node.ints.size() != 2 || !has_axis(to, node.ints[0])) return false;
  const int64_t axis = node.ints[0];
  const int64_t start = node.ints[1];
  return without_length(from, axis) == without_length(to, axis) && start >= 0 &&
         start <= from.shape[axis] - to.shape[axis];
}

bool is_legal_concat(const Function& function, const Node& node) {
  if (node.ints.size() != 1 || !has_axis(node.type, node.ints[0])) return false;
  const int64_t axis = node.ints[0];
  int64_t length = 0;
  for (const Value arg : node.args) {
    const Type& part = function[arg].type;
    if (!has_axis(part, axis) || without_length(part, axis) != without_length(node.type, axis)) return false;
    length += part.shape[axis];
  }
  return length == node.type.shape[axis];
}

/// Whether `to` is `from`, which has an axis, with another last length.
bool differs_in_last_axis(const Type& from, const Type& to) {
  const int64_t axis = std::ssize(from.shape) - 1;
  return has_axis(from, axis) && has_axis(to, axis) && without_length(from, axis) == without_length(to, axis);
}

/// Whether `matrix` takes rows like `from` to rows like `to`.
bool is_matrix_between(const Type& from, const Type& to, const Type& matrix) {
  return differs_in_last_axis(from, to) && is_float(to.dtype) &&
         matrix == Type{to.dtype, {from.shape.back(), to.shape.back()}, matrix.domain};
}

bool is_legal_leaf(const Node& node) {
  switch (node.op) {
    case Op::Input: return node.ints.size() == 1;
    case Op::Const: return node.ints.size() == (is_float(node.type.dtype) ? 0U : 1U);
    case Op::Untouched: return true;
    case Op::Iota: return is_integer(node.type.dtype);
    default: return is_integer(node.type.dtype) && node.type.shape.empty();
  }
}

bool is_legal_machine_node(const Function& function, const Node& node) {
  const auto arg = [&](size_t index) -> const Node& { return function[node.args[index]]; };
  const auto is_index = [&](Value value) { return function[value].type == Type{DType::I64}; };
  const auto accesses = [&](DType dtype) {
    return (arg(0).op == Op::Input || has(arg(0).op, kMemory)) && arg(0).type.dtype == dtype &&
           is_index(node.args[1]);
  };
  const auto moves = [&](const Type& tile) {
    return accesses(tile.dtype) && node.ints.size() == 1 + tile.shape.size();
  };
  switch (node.op) {
    case Op::Read: return accesses(node.type.dtype) && arg(0).type == node.type;
    case Op::Write: return accesses(arg(2).type.dtype) && arg(0).type == arg(2).type;
    case Op::Load: return moves(node.type);
    case Op::Store:
    case Op::Stream: return moves(arg(2).type);
    case Op::Prefetch: return accesses(arg(0).type.dtype) && node.ints.size() == 2;
    case Op::Multiply:
    case Op::AddOuter: return is_index(node.args.back());
    case Op::If: return arg(0).type == Type{DType::Bool};
    case Op::Splat: return arg(0).type == Type{node.type.dtype};
    case Op::Pack:
      return std::ssize(node.args) == node.type.elements() && std::ranges::all_of(node.args, [&](Value part) {
               return function[part].type == Type{node.type.dtype};
             });
    case Op::FromLane: return arg(0).type == node.type && arg(1).type == Type{DType::I32};
    case Op::Shuffle:
      return arg(0).type == arg(1).type && std::ssize(node.ints) == node.type.elements() &&
             std::ranges::all_of(
                 node.ints, [&](int64_t lane) { return lane >= 0 && lane < 2 * arg(0).type.elements(); });
    default: return std::ranges::all_of(node.args, is_index);
  }
}

bool obeys_rule(const Function& function, const Node& node) {
  const Type& type = node.type;
  const auto arg = [&](size_t index) -> const Type& { return function[node.args[index]].type; };
  const auto uniform = [&] {
    return std::ranges::all_of(node.args, [&](Value value) { return function[value].type == type; });
  };
  const auto is_number = [](DType dtype) { return is_float(dtype) || is_integer(dtype); };
  switch (info(node.op).rule) {
    case Rule::Leaf: return is_legal_leaf(node);
    case Rule::Float: return uniform() && is_float(type.dtype);
    case Rule::Number: return uniform() && is_number(type.dtype);
    case Rule::Bits: return uniform() && !is_float(type.dtype);
    case Rule::Same: return uniform();
    case Rule::Compare: return arg(0) == arg(1) && arg(0).with(DType::Bool) == type;
    case Rule::Select: return arg(0) == type.with(DType::Bool) && arg(1) == type && arg(2) == type;
    case Rule::Convert: return arg(0).with(type.dtype) == type;
    case Rule::View: return is_legal_view(node, arg(0));
    case Rule::Concat: return is_legal_concat(function, node);
    case Rule::RowReduce:
      return is_number(type.dtype) && arg(0) == arg(node.args.size() - 1) && node.ints.size() == 1 &&
             has_axis(type, node.ints[0]) && has_axis(arg(0), node.ints[0]) &&
             type.shape[node.ints[0]] == 1 &&
             without_length(arg(0), node.ints[0]) == without_length(type, node.ints[0]);
    case Rule::MatMul:
      return type.shape.size() == 3 && is_number(type.dtype) && differs_in_last_axis(arg(0), type) &&
             arg(1) == type.with(Shape{type.shape[0], arg(0).shape[2], type.shape[2]});
    case Rule::Product: return is_matrix_between(arg(0), type, arg(1));
    case Rule::Gather: return arg(0).with(type.domain) == type;
    case Rule::Reduce:
      if (node.op == Op::OuterSum) return is_matrix_between(arg(0), arg(1), type);
      return is_number(arg(0).dtype) && arg(0).shape == type.shape &&
             type.dtype == (finds_winner(node.op) ? DType::I32 : arg(0).dtype);
    case Rule::Scatter:
      return is_float(type.dtype) && !node.args.empty() && node.args.size() % 2 == 0 &&
             std::ranges::all_of(std::views::iota(size_t{0}, node.args.size()), [&](size_t index) {
               return arg(index) == Type{index % 2 == 0 ? type.dtype : DType::I32, type.shape, arg(0).domain};
             });
    case Rule::Random: {
      const Type key{DType::I64, {}, type.domain};
      return is_float(type.dtype) && node.ints.size() == 1 && arg(0) == key && arg(1) == key;
    }
    case Rule::Machine: return is_legal_machine_node(function, node);
  }
  return false;
}

bool joins(Map map, Domain origin, Domain target) {
  switch (map) {
    case Map::Src: return origin == Domain::Edge && (target == Domain::Vertex || target == Domain::Source);
    case Map::Dst: return origin == Domain::Edge && target == Domain::Vertex;
    case Map::All: return target == Domain::Shared;
    case Map::Key: return origin != Domain::Shared && !is_table(origin) && is_table(target);
    case Map::None: return false;
  }
  return false;
}

bool takes_key(
    const Node& node) {  // In the loop IR, where everything is shared, a sweep has found the keys already.
  return node.map == Map::Key && !has(node.op, kLoopOnly) && node.type.domain != Domain::Shared;
}

bool follows_its_map(const Function& function, const Node& node) {
  const auto domain = [&](size_t arg) { return function[node.args[arg]].type.domain; };
  Domain origin = node.type.domain;
  Domain target = origin;
  if (node.op == Op::Degree || node.op == Op::Scatter) {
    origin = Domain::Edge;
  } else if (node.op == Op::Gather || node.op == Op::Product) {
    target = domain(node.op == Op::Gather ? 0 : 1);
  } else if (is_reduction(node.op)) {
    origin = domain(0);
  } else {
    return node.map == Map::None;
  }
  const bool is_dense = is_matrix_product(node.op);
  if (is_dense ? is_endpoint(node.map) : origin == target) return false;
  if (finds_winner(node.op) && !is_endpoint(node.map)) return false;
  return joins(node.map, origin, target) &&
         (!takes_key(node) || function[node.args.back()].type == Type{DType::I64, {}, origin});
}

void require(bool condition, const Node& node, std::string_view fault) {
  if (!condition) internal_error(fmt::format("`{}` {}", to_string(node), fault));
}

}  // namespace

void check_node(const Function& function, const Node& node) {
  const int arity = info(node.op).arity;
  require(arity == kVariadic || arity + static_cast<int>(takes_key(node)) == std::ssize(node.args), node,
          "has the wrong number of arguments");
  require(std::ranges::all_of(node.args, [&](Value arg) { return arg < function.size(); }), node,
          "uses a value that is not defined");
  require(obeys_rule(function, node), node, "breaks its type rule");
}

void verify_graph(const Function& function) {
  for (const Value value : function.values()) {
    const Node& node = function[value];
    check_node(function, node);
    require(std::ranges::all_of(node.args, [&](Value arg) { return arg < value; }), node,
            "precedes an argument");
    require(!has(node.op, kLoopOnly), node, "belongs to the loop IR");
    require(follows_its_map(function, node), node, "has the wrong map");
  }
  int64_t slot = 0;
  for (const Value input : function.inputs()) {
    require(function[input].ints[0] == slot++, function[input], "skips or repeats a slot");
  }
  for (const Value output : function.outputs) ensure(output < function.size(), "an output is not defined");
}

void verify_loops(const Function& function) {
  // A value is visible until its region ends; a reduction's result only from then on.
  std::vector<bool> visible(function.size());
  std::vector<Values> regions(1);
  for (const Value value : function.values()) {
    const Node& node = function[value];
    check_node(function, node);
    require(node.type.domain == Domain::Shared && node.op != Op::Gather, node, "belongs to the graph IR");
    require(std::ranges::all_of(node.args, [&](Value arg) { return visible[arg]; }), node,
            "uses a value out of scope");
    if (has(node.op, kOpens)) regions.emplace_back();
    regions.back().push_back(value);
    visible[value] = !is_reduction(node.op);
    if (node.op != Op::End) continue;
    require(regions.size() > 1, node, "closes no region");
    const Values closed = std::move(regions.back());
    regions.pop_back();
    for (const Value inner : closed) {
      visible[inner] = !visible[inner];
      if (visible[inner]) regions.back().push_back(inner);
    }
  }
  ensure(regions.size() == 1, "a region is left open");
}

}  // namespace vicinal::ir
