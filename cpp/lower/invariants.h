#pragma once

#include "ir/function.h"

namespace vicinal::lower {

/// Moves each pure node out to the outermost region where its arguments are known, and merges the copies
/// that meet there. Loads are safe to move: their addresses are valid wherever they can be computed.
ir::Function hoist_invariants(const ir::Function& function);

}  // namespace vicinal::lower
