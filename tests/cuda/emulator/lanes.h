// Runs a grid on the calling thread, with a fiber for each lane, in an order that changes from run to run.
#pragma once

#include <optional>
#include <string>

#include "machine.h"

namespace emulator {

inline constexpr unsigned kMaxBlockSize = 1024;

/// What the kernel did that CUDA forbids or leaves undefined, if anything. Grids run one at a time.
std::optional<std::string> run_grid(const Kernel& kernel, Dim3 grid_size, unsigned block_size,
                                    void** parameters);

}  // namespace emulator
