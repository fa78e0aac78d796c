// Maps the axes of tiles to the lanes of a CPU's vectors. Afterwards every value is a scalar or one vector of
// at most the native width; a row's tail is a shorter vector. Tiles that outlive their nest go to `local`
// arrays, which become registers, or to scratch memory when they are large or read an element at a time.
#pragma once

#include "ir/function.h"
#include "lower/loops.h"

namespace vicinal::lower {

ir::Function vectorize(const ir::Function& function, const Registers& registers);

}  // namespace vicinal::lower
