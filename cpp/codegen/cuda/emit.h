// Spells distributed loop IR in CUDA C++. It makes no decisions about loops, lanes or memory.
#pragma once

#include <span>
#include <string>

#include "lower/gpu/distribute.h"

namespace vicinal::cuda {

inline constexpr int64_t kBlockThreads = 128;

/// Kernels are named by position, so no user's text reaches the generated code.
inline std::string kernel_name(size_t index) { return "kernel" + std::to_string(index); }

/// The values that a kernel is given, as `param` and `extent` nodes. They follow the arrays of its signature
/// and the pointer to its groups' scratch memory.
std::vector<ir::Node> scalars_of(const ir::Function& kernel);

/// The bytes of scratch memory that each group takes.
int64_t scratch_stride(const ir::Function& kernel);

/// One translation unit, which includes nothing.
std::string emit_source(std::span<const lower::gpu::Distributed> kernels);

}  // namespace vicinal::cuda
