// A result too large for the cache is better written past it: no line is fetched only to be overwritten, and
// none that is still needed is pushed out.
#pragma once

#include "ir/function.h"

namespace vicinal::lower {

/// Turns stores into `stream`s for each output whose rows are whole cache lines, written in aligned vectors.
/// Expects vectorised IR.
ir::Function stream_outputs(const ir::Function& function);

}  // namespace vicinal::lower
