#include "frontend/ast.h"

#include <algorithm>

#include "support/error.h"

namespace vicinal::frontend::ast {

const Nodes& Node::all(std::string_view field) const {
  const auto found = std::ranges::find(fields, field, &Field::name);
  ensure(found != fields.end(), "a syntax node lacks a field");
  return found->nodes;
}

std::set<std::string> bound_names(const Node& node) {
  if (node.kind == "Name" && node["ctx"].kind == "Store") return {node.text("id")};
  if (node.kind == "FunctionDef") return {node.text("name")};
  if (node.kind == "Lambda" || node.kind == "comprehension") return {};
  std::set<std::string> names;
  for (const Field& field : node.fields) {
    for (const Node& child : field.nodes) names.merge(bound_names(child));
  }
  return names;
}

}  // namespace vicinal::frontend::ast
