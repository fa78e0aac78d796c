#pragma once

#include "ir/function.h"

namespace vicinal::passes {

/// Drops what no output or effect depends on. Inputs stay, so that callers need not know which are used.
ir::Function eliminate_dead_code(const ir::Function& function);

}  // namespace vicinal::passes
