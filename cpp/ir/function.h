// One node type serves both IRs. A graph IR function is pure dataflow; a loop IR function adds memory
// and regions, which run from a node that opens one to the matching `end`.
#pragma once

#include <cstdint>
#include <deque>
#include <ranges>
#include <vector>

#include "ir/op.h"
#include "ir/type.h"

namespace vicinal::ir {

/// A node's position in its function. Arguments always precede their users.
using Value = uint32_t;
using Values = std::vector<Value>;
inline constexpr Value kNoValue = UINT32_MAX;

/// Where a node came from. `source` numbers the functions that the frontend read; line 0 means nowhere.
struct Span {
  int32_t source = 0;
  int32_t line = 0;
  int32_t column = 0;
  int32_t end_line = 0;
  int32_t end_column = 0;
};

struct Node {
  Op op = Op::Const;
  Type type{};
  Values args{};
  Ints ints{};
  Map map = Map::None;
  double number = 0;
  Span span{};

  /// The value of a `const`, whatever its dtype.
  double constant() const { return ints.empty() ? number : static_cast<double>(ints[0]); }
};

struct Function {
  /// A deque, so that a reference to a node survives the building of others.
  std::deque<Node> nodes;
  Values outputs;

  const Node& operator[](Value value) const { return nodes[value]; }
  Value size() const { return static_cast<Value>(nodes.size()); }
  auto values() const { return std::views::iota(Value{0}, size()); }

  /// The `input` nodes, by slot. Passes keep unused ones, so the slots have no gaps.
  Values inputs() const;
  /// For each value, the nodes that take it as an argument.
  std::vector<Values> users() const;

  /// For each value, whether computing `roots` needs it. The arguments of a `given` value are not followed.
  template <typename Given>
  std::vector<bool> ancestors(const Values& roots, const Given& given) const {
    std::vector<bool> reached(size());
    for (const Value root : roots) reached[root] = true;
    for (const Value value : values() | std::views::reverse) {
      if (!reached[value] || given(value)) continue;
      for (const Value arg : nodes[value].args) reached[arg] = true;
    }
    return reached;
  }
  std::vector<bool> ancestors(const Values& roots) const {
    return ancestors(roots, [](Value) { return false; });
  }
};

}  // namespace vicinal::ir
