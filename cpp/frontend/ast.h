// Python's syntax tree, mirrored: kinds and fields have the names that the `ast` module gives them.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/function.h"

namespace vicinal::frontend {

struct None {
  bool operator==(const None&) const = default;
};
struct Ellipsis {
  bool operator==(const Ellipsis&) const = default;
};
using Literal = std::variant<None, Ellipsis, bool, int64_t, double, std::string>;

namespace ast {

struct Field;

/// An identifier, a constant's value or an absent child is a node of kind "Literal".
struct Node {
  std::string kind;
  ir::Span span;
  Literal literal;
  std::vector<Field> fields;

  const std::vector<Node>& all(std::string_view field) const;
  const Node& operator[](std::string_view field) const { return all(field).at(0); }
  const std::string& text(std::string_view field) const {
    return std::get<std::string>((*this)[field].literal);
  }
  bool absent() const { return kind == "Literal" && std::holds_alternative<None>(literal); }
};
using Nodes = std::vector<Node>;

struct Field {
  std::string name;
  Nodes nodes;
};

/// The names that `node` binds in the scope where it stands.
std::set<std::string> bound_names(const Node& node);

}  // namespace ast
}  // namespace vicinal::frontend
