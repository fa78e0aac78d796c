// Gives each reduction a state in memory, with an initial value, an update and a merge.
//
// Merging serves two ends. A long row is summed in pieces, whose totals are kept in double precision, so
// the error does not grow with the degree. And the threads of a team each take a share of one vertex's
// edges, and merge their states in a fixed order after each sweep.
#pragma once

#include "ir/function.h"

namespace vicinal::lower {

/// How a team waits for all of its states.
enum class Meeting : uint8_t {
  AtBarrier,
  /// The kernel is launched once for each sweep that reduces, and once more. In launch k a team merges what
  /// earlier launches left, makes sweep k and leaves, so its members need not run at the same time.
  InNextLaunch,
};

ir::Function lower_reductions(const ir::Function& function, Meeting meeting);

}  // namespace vicinal::lower
