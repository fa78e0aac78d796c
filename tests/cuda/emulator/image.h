// The stand-in's "cubin" is this mark, the architecture, a line break, and the CUDA source with its null.
#pragma once

#include <string_view>

namespace emulator {

inline constexpr std::string_view kImageMark = "\177emulated cubin for ";

}  // namespace emulator
