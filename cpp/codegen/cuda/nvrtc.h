// From CUDA C++ to a GPU's machine code. This needs neither a GPU nor its driver.
#pragma once

#include <string>

#include "support/disk_cache.h"
#include "support/shared_library.h"

namespace vicinal::cuda {

struct Cubin {
  std::string bytes;
  bool is_from_cache = false;
};

struct Listing {
  std::string ptx;
  /// What the assembler says of each kernel's registers and spills.
  std::string report;
};

/// One release of NVRTC, and the GPU that it compiles for.
class Target {
 public:
  /// `architecture` is such as "sm_90". Compiling throws `std::invalid_argument` if NVRTC does not know it.
  Target(const std::string& nvrtc_path, std::string architecture);

  const std::string& architecture() const { return architecture_; }
  /// Machine code and not PTX, which a driver older than NVRTC could not read.
  Cubin compile(const std::string& source, const DiskCache& cache) const;
  Listing list(const std::string& source) const;

 private:
  SharedLibrary nvrtc_;
  std::string architecture_;
  std::string version_;
};

}  // namespace vicinal::cuda
