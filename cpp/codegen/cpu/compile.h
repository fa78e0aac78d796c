// From vectorised loop IR to machine code.
#pragma once

#include <string>
#include <vector>

#include "codegen/cpu/target.h"
#include "ir/function.h"
#include "support/disk_cache.h"

namespace vicinal::cpu {

/// Kernels are named by position, so no user's text reaches the generated code.
inline std::string kernel_name(size_t index) { return "stage" + std::to_string(index); }

struct ObjectCode {
  std::string bytes;
  bool is_from_cache = false;
};

/// The cache key is a digest of the unoptimised LLVM IR and of all that turns it into machine code, so an
/// entry from another processor or another build is never mistaken for this one.
ObjectCode compile_object(const std::vector<ir::Function>& kernels, const Target& target,
                          const DiskCache& cache);

struct Listing {
  std::string llvm;
  std::string assembly;
};

Listing list_code(const std::vector<ir::Function>& kernels, const Target& target);

}  // namespace vicinal::cpu
