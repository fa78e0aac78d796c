// Spells out `multiply` and `add_outer` for a CPU. A panel of the right-hand matrix's columns is copied to
// scratch memory, and each few rows of the result are summed against it in registers. Every element is summed
// in the same order wherever its row lies in a block, so backward recomputes forward's bits.
#pragma once

#include "ir/function.h"
#include "lower/loops.h"

namespace vicinal::lower {

/// Expects vectorised IR.
ir::Function expand_products(const ir::Function& function, const Registers& registers);

}  // namespace vicinal::lower
