// Runs a stage whose body is one `scatter`. Each thread owns a range of columns, so there are no atomics, and
// each sum has one order whatever their number.
#pragma once

#include "runtime/launch.h"

namespace vicinal::runtime {

void scatter(const plan::Stage& stage, const Call& call);

}  // namespace vicinal::runtime
