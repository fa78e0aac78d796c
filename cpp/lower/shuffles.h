// Work across the lanes of vectors.
#pragma once

#include "lower/loops.h"

namespace vicinal::lower {

/// `vector` with `filler`'s lanes appended, up to `lanes`. Both have one type.
ir::Expr widen(ir::Expr vector, ir::Expr filler, int64_t lanes);

/// Lane i of the result combines all lanes of `vectors[i]`, which number a power of two. Reducing several
/// vectors together shares the shuffles among them. Each is always combined as a tree of adjacent pairs.
ir::Expr reduce_each(ir::Op combiner, const ir::Exprs& vectors);

}  // namespace vicinal::lower
