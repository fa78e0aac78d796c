// Access lowering: questions to the topology become loads of indices, and rows become strided loads and
// stores. A view of an input turns into the strides of its load, and a concatenation into one store for
// each part, so neither moves any data.
#pragma once

#include "ir/function.h"
#include "lower/topology.h"

namespace vicinal::lower {

ir::Function lower_access(const ir::Function& function, const Topology& topology);

}  // namespace vicinal::lower
