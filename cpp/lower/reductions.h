// Gives each reduction a state in memory, with an initial value, an update and a merge.
//
// Merging serves two ends. A long row is summed in pieces, whose totals are kept in double precision, so
// the error does not grow with the degree. And the threads of a team each take a share of one vertex's
// edges, and merge their states in a fixed order after each sweep.
#pragma once

#include "ir/function.h"

namespace vicinal::lower {

ir::Function lower_reductions(const ir::Function& function);

}  // namespace vicinal::lower
