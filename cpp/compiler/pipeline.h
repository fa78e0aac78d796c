// The way from the frontend's graph IR to machine code, in one place.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "autodiff/reverse.h"
#include "codegen/cpu/target.h"
#include "runtime/executable.h"

namespace vicinal::compiler {

struct Compiled {
  /// Its outputs are the function's, then the values kept only for backward.
  runtime::Executable forward;
  /// From the inputs, the cotangents of the active outputs and the saved values to the wanted gradients.
  runtime::Executable backward;
  /// Which of forward's outputs each saved value is.
  std::vector<size_t> saved;
  /// Those of forward's outputs that a gradient can be given, each with the waypoint it is.
  std::map<size_t, ir::Value> waypoints;
  bool is_from_disk = false;
};

/// `wanted` marks the inputs whose gradients will be asked for. With none, backward is empty.
Compiled compile(const ir::Function& function, const autodiff::Mask& wanted, const cpu::Target& target,
                 const std::filesystem::path& cache_folder);

/// From the inputs and the cotangents of the `seeded` outputs to the `wanted` gradients, with nothing saved
/// but the `waypoints`, as in `autodiff::gradient`.
ir::Function gradient(const ir::Function& function, const autodiff::Mask& wanted,
                      const autodiff::Mask& seeded, const ir::Values& waypoints);

/// The IR after one pass. `part` says of what: "kernel", "forward", "backward stage 0" and so on.
struct Snapshot {
  std::string part;
  std::string pass;
  std::string text;
};

struct Explanation {
  std::vector<Snapshot> snapshots;
  /// The types of the values that forward keeps only for backward.
  std::vector<ir::Type> kept;
  std::string llvm;
  std::string assembly;
};

/// What `compile` would do, step by step. It loads no code, so the target need not be this machine.
Explanation explain(const ir::Function& function, const autodiff::Mask& wanted, const cpu::Target& target);

}  // namespace vicinal::compiler
