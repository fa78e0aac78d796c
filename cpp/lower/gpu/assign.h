// Hands a kernel's points to the groups of a GPU's threads. The work is a list of items: first the shares of
// the hubs, which take longest, and then the points. Group g takes items g, g + groups and so on, so the
// order of every sum is fixed by the size of the launch.
#pragma once

#include "ir/function.h"

namespace vicinal::lower::gpu {

/// A vertex with more edges is a hub, which a team of groups shares.
inline constexpr int64_t kHubDegree = 256;

/// Expects reductions to have been lowered to meet in the next launch. Sweeps go along `map`.
ir::Function assign_points(const ir::Function& function, ir::Map map);

/// How often such a kernel must be launched if there are hubs; none if it makes no sweep.
int64_t phases_of(const ir::Function& function);

}  // namespace vicinal::lower::gpu
