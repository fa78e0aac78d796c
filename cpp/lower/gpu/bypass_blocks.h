// On a GPU a block is an array in device memory like any other. So where one only holds an input's rows for
// a product, or a product's rows for an output, the product may as well use that buffer itself.
#pragma once

#include "ir/function.h"

namespace vicinal::lower::gpu {

/// Takes what `build_loops` makes. A product's rows in a buffer begin at the first point of its chunk.
ir::Function bypass_blocks(const ir::Function& function);

}  // namespace vicinal::lower::gpu
