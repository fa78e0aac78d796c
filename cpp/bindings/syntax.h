#pragma once

#include "bindings/bindings.h"
#include "frontend/ast.h"

namespace vicinal::bindings {

/// Nothing for an object that no literal can hold.
std::optional<frontend::Literal> to_literal(py::handle object);
py::object from_literal(const frontend::Literal& literal);

/// Copies a tree of Python's `ast` nodes. Below the depth limit it leaves a node that cannot be evaluated.
frontend::ast::Node to_syntax(py::handle tree, int32_t source);

}  // namespace vicinal::bindings
