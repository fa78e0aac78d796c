#pragma once

#include "plan/plan.h"

namespace vicinal::plan {

/// A traversal whose columns do not mix becomes one for each tile of `columns`, or with zero for each of a
/// few. It reads its neighbours from a packed copy of the tile, which may fit a cache that whole rows
/// overflow.
Plan pack_tiles(Plan plan, int64_t columns);

}  // namespace vicinal::plan
