#include "bindings/syntax.h"

#include "frontend/limits.h"

namespace vicinal::bindings {
namespace {

using frontend::ast::Node;

Node convert(py::handle tree, ir::Span span, int depth) {
  if (auto literal = to_literal(tree)) return {"Literal", span, std::move(*literal), {}};
  Node node{py::type::of(tree).attr("__name__").cast<std::string>(), span, {}, {}};
  if (py::hasattr(tree, "end_col_offset")) {
    const auto number = [&](const char* name) { return tree.attr(name).cast<int32_t>(); };
    node.span = {span.source, number("lineno"), number("col_offset"), number("end_lineno"),
                 number("end_col_offset")};
  }
  if (depth > frontend::kMaxSyntaxDepth && py::hasattr(tree, "lineno")) {
    node.kind = "TooDeep";
    return node;
  }
  for (const py::handle name : py::getattr(tree, "_fields", py::tuple())) {
    const py::object value = tree.attr(name);
    frontend::ast::Field& field = node.fields.emplace_back(name.cast<std::string>(), frontend::ast::Nodes{});
    for (const py::handle child : py::isinstance<py::list>(value) ? value : py::make_tuple(value)) {
      field.nodes.push_back(convert(child, node.span, depth + 1));
    }
  }
  return node;
}

}  // namespace

std::optional<frontend::Literal> to_literal(py::handle object) {
  if (object.is_none()) return frontend::None{};
  if (object.is(py::ellipsis())) return frontend::Ellipsis{};
  if (py::isinstance<py::bool_>(object)) return object.cast<bool>();
  if (py::isinstance<py::float_>(object)) return object.cast<double>();
  if (py::isinstance<py::str>(object))
    return object.attr("encode")("utf-8", "backslashreplace").cast<std::string>();
  if (!py::isinstance<py::int_>(object)) return std::nullopt;
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  return overflow == 0 ? std::optional<frontend::Literal>(integer) : std::nullopt;
}

py::object from_literal(const frontend::Literal& literal) {
  return std::visit(
      []<typename T>(const T& value) -> py::object {
        if constexpr (std::is_same_v<T, frontend::None>) {
          return py::none();
        } else if constexpr (std::is_same_v<T, frontend::Ellipsis>) {
          return py::ellipsis();
        } else {
          return py::cast(value);
        }
      },
      literal);
}

Node to_syntax(py::handle tree, int32_t source) { return convert(tree, {.source = source}, 0); }

}  // namespace vicinal::bindings
