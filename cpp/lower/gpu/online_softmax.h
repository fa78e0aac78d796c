// Online softmax. A sum of terms that are proportional to exp(x - max x) need not wait for the maximum: it
// can follow the largest x so far, and scale what it has whenever that grows. This saves a sweep, which
// matters where a second one finds nothing in the cache and a hub's takes another launch.
#pragma once

#include "ir/function.h"

namespace vicinal::lower::gpu {

/// Turns such sums into `shifted_sum`s, in the body of a traversal by source or by destination.
ir::Function shift_sums_online(const ir::Function& body);

}  // namespace vicinal::lower::gpu
