// Rows that are found through an index cannot be predicted by the hardware. Each sweep asks for them a few
// edges ahead, across the ends of rows, unless an earlier sweep of the same vertex has read them.
#pragma once

#include "ir/function.h"

namespace vicinal::lower {

ir::Function insert_prefetches(const ir::Function& function);

}  // namespace vicinal::lower
