// The legal IR, written down. Each check throws `InternalError`: only a compiler bug makes illegal IR.
#pragma once

#include "ir/function.h"

namespace vicinal::ir {

/// Checks a node's type rule against the nodes before it. The builder does this for every node.
void check_node(const Function& function, const Node& node);

/// Graph IR: pure primitives only, inputs numbered without gaps, and maps that join the right domains.
void verify_graph(const Function& function);

/// Loop IR: no domains, regions that close, and every value used within its scope.
void verify_loops(const Function& function);

}  // namespace vicinal::ir
