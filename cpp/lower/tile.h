// Feature tiling. Where a loop treats every column of its rows alike, and its running state is too large for
// the registers, it runs once for each tile of columns, with that tile's state in registers:
//
//     for each edge: state[:] += row[:]      becomes      for each tile: held = state[tile]
//                                                           for each edge: held += row[tile]
//                                                           state[tile] = held
#pragma once

#include "ir/function.h"
#include "lower/loops.h"

namespace vicinal::lower {

/// Expects invariants to have been hoisted. With no `columns` given, a tile is as wide as the registers
/// allow.
ir::Function tile_features(const ir::Function& function, const Registers& registers, int64_t columns = 0);

}  // namespace vicinal::lower
