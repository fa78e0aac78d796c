// Elementary functions and random numbers, spelled out in arithmetic that any vector unit has.
// The results are the same bits on every target with fused multiply-add.
#pragma once

#include "ir/function.h"

namespace vicinal::lower {

ir::Function expand_math(const ir::Function& function);

/// Only what the C library lacks, for a target whose own library is as fast.
ir::Function expand_beyond_libm(const ir::Function& function);

}  // namespace vicinal::lower
