#pragma once

#include "ir/function.h"

namespace vicinal::passes {

/// Merges pure nodes that compute the same thing. In the loop IR, only where the first is still in scope.
ir::Function eliminate_common_subexpressions(const ir::Function& function);

}  // namespace vicinal::passes
