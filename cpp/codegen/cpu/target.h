// The processor that code is generated for. One code path serves them all: only these facts differ.
#pragma once

#include <cstdint>
#include <string>

namespace vicinal::cpu {

struct Target {
  std::string cpu;
  std::string features;
  int64_t vector_bytes = 16;
  int64_t vector_registers = 16;
  bool has_fma = false;
  /// Whether the tail of a row is best moved by one masked instruction, or in smaller pieces.
  bool masks_loads = false;
  bool masks_stores = false;
};

/// This machine, or the processor that LLVM calls `cpu`. Throws `std::invalid_argument` for an unknown one.
Target find_target(const std::string& cpu = "");

}  // namespace vicinal::cpu
