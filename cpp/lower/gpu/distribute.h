// Maps the axes of tiles to the lanes of a group of GPU threads. Afterwards every value is one thread's
// scalar, or a vector on its way to or from memory.
//
// A short tile lives in registers, and its views are shuffles or nothing at all. A long one is computed
// chunk by chunk, in the loop of whatever reads it, and goes to the group's scratch memory only to be
// rearranged. Lanes that never meet need not share a warp, so such a kernel's groups grow with its rows.
#pragma once

#include "ir/function.h"

namespace vicinal::lower::gpu {

struct Distributed {
  ir::Function kernel;
  /// Threads in a group.
  int64_t lanes;
};

/// Expects row reductions to have been simplified. `vector` is the most elements that a lane loads at once;
/// it orders the sums within rows, so forward and backward must agree on it.
Distributed distribute(const ir::Function& function, int64_t vector);

}  // namespace vicinal::lower::gpu
