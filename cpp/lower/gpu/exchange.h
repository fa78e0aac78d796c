// Work across the lanes of a group, on tiles that are held in registers.
#pragma once

#include "lower/gpu/spread.h"

namespace vicinal::lower::gpu {

/// One lane's elements of a tile.
struct Held {
  Spread spread;
  ir::Exprs slots;
  /// Each run of this many elements holds one value, and `View::layout` counts runs.
  int64_t run = 1;
};

/// A tile of `shape`, whose elements are those of another where `layout` says.
struct View {
  const ir::Shape& shape;
  const Layout& layout;
};

/// The most slots of `source` that the lanes need for one slot of `view`. Each may take a shuffle.
size_t slots_mixed(const Spread& source, const View& view, const Group& group);

/// A chunk of `view`. Where every lane has what it needs, nothing moves.
ir::Exprs rearranged(const Held& source, const View& view, const Chunk& chunk, const Group& group);

/// Every element becomes the reduction of its run: a power of two, or all of them. Within a chunk the order
/// is a tree of neighbouring pairs, whatever the size of the group.
Held reduced_in_runs(ir::Op combiner, const Held& terms, int64_t run, ir::Expr lane);

}  // namespace vicinal::lower::gpu
