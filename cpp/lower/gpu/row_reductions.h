// A group of threads can reduce a whole tile, or a last axis whose length is a power of two, with shuffles
// alone. Every other reduction along a row is spelt with those, with slices, or as a loop. The choice depends
// only on the shape, so a sum has the same bits in every kernel.
#pragma once

#include "ir/function.h"

namespace vicinal::lower::gpu {

/// A longer row is kept in memory, where only a whole one is reduced directly.
inline constexpr int64_t kMostShuffledElements = 2048;

/// Expects accesses to have been lowered. Leaves no `row_dot`.
ir::Function simplify_row_reductions(const ir::Function& function);

}  // namespace vicinal::lower::gpu
