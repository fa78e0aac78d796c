#pragma once

#include "ir/builder.h"

namespace vicinal::passes {

/// The constant that an elementwise `node` makes of constant `args`, with the bits that generated code
/// would give. Nothing for operations, such as `exp`, where those depend on the back end.
ir::Expr evaluate_constants(ir::Builder& builder, const ir::Node& node, const ir::Exprs& args);

}  // namespace vicinal::passes
