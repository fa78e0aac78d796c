// Where work that depends on one endpoint is done: once for each vertex, or again for each edge.
// Both passes run after differentiation, so a vertex that no edge reads cannot reach a gradient.
#pragma once

#include "ir/builder.h"

namespace vicinal::passes {

/// Moves every row operation to the smallest domain that its arguments allow: f(x[u]) becomes f(x)[u].
ir::Function hoist_to_endpoints(const ir::Function& function);

/// Moves a wide row back to the edges where one or two instructions make it from a single stored row:
/// those cost less than writing it for each vertex and reading it again.
ir::Function sink_cheap_rows(const ir::Function& function);

/// In hoisted IR, whether `x` is the same on all edges that `map` sends to one vertex.
bool is_fixed_along(ir::Expr x, ir::Map map);
/// The value in `domain` that such an `x` is gathered from.
ir::Expr ungathered(ir::Expr x, ir::Domain domain);

}  // namespace vicinal::passes
