// From the frontend's graph IR to code that is loaded and ready to run, or to an account of it.
#pragma once

#include <filesystem>

#include "compiler/pipeline.h"
#include "cuda/executable.h"
#include "runtime/executable.h"

namespace vicinal::compiler {

template <typename Executable>
struct Compiled : Halves<Executable> {
  bool is_from_disk = false;
};

/// `wanted` is as for `Pipeline::plan`.
Compiled<runtime::Executable> compile(const ir::Function& function, const autodiff::Mask& wanted,
                                      const cpu::Target& target, const plan::Schedule& schedule,
                                      const std::filesystem::path& cache_folder);
Compiled<cuda::Executable> compile(const ir::Function& function, const autodiff::Mask& wanted,
                                   const std::shared_ptr<cuda::Device>& device,
                                   const std::filesystem::path& cache_folder);

/// From the inputs and the cotangents of the `seeded` outputs to the `wanted` gradients, with nothing saved
/// but the `waypoints`, as in `autodiff::gradient`.
ir::Function gradient(const ir::Function& function, const autodiff::Mask& wanted,
                      const autodiff::Mask& seeded, const ir::Values& waypoints);

/// Why no call could follow `schedule`, whichever gradients it wants; empty if some can.
std::string refusal(const ir::Function& function, const cpu::Target& target, plan::Schedule schedule);

/// Code by the name of its language: "llvm" and "asm", or "cuda", "ptx" and the report of "ptxas".
using Listings = std::map<std::string, std::string>;

struct Explanation {
  std::vector<Snapshot> snapshots;
  Plans plans;
  Listings listings;
};

/// What `compile` would do, step by step. It loads no code, so the target need not be this machine.
Explanation explain(const ir::Function& function, const autodiff::Mask& wanted,
                    const std::variant<const cpu::Target*, const cuda::Target*>& target,
                    const plan::Schedule& schedule);

Listings list_cuda(const cuda::Target& target, const std::string& source);

}  // namespace vicinal::compiler
