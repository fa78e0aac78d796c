// A GPU has no prefetcher, and its assembler moves no load past a shuffle or a division. So that a group has
// several rows on their way at once, a sweep takes a few edges in each step, and loads for all of them first:
//
//     for e in edges: use(load(e))      becomes      for e in every other edge:
//                                                      a, b = load(e), load(min(e + 1, last))
//                                                      use(a)
//                                                      if e < last: use(b)
#pragma once

#include "ir/function.h"

namespace vicinal::lower::gpu {

/// Expects distributed IR with its invariants hoisted.
ir::Function batch_loads(const ir::Function& function);

}  // namespace vicinal::lower::gpu
