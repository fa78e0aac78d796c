// Rows that are found through an index cannot be predicted by the hardware. Each sweep asks for them a few
// edges ahead, across the ends of rows, unless an earlier sweep of the same vertex has read them.
#pragma once

#include "ir/function.h"

namespace vicinal::lower {

ir::Function insert_prefetches(const ir::Function& function);

/// Deals each loop's prefetches out among its vector work. In one burst they would fill the processor's queue
/// of misses and hold the work up, and then leave memory idle while the work is done.
ir::Function spread_prefetches(const ir::Function& function);

}  // namespace vicinal::lower
