// The passes from the frontend's graph IR to the kernels of each target, in order and in one place.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "autodiff/reverse.h"
#include "codegen/cpu/target.h"
#include "lower/gpu/distribute.h"
#include "lower/gpu/steps.h"
#include "lower/loops.h"
#include "plan/plan.h"
#include "plan/schedule.h"

namespace vicinal::compiler {

/// A function and its gradient, as plans or as whatever runs them.
template <typename Half>
struct Halves {
  /// Its outputs are the function's, then the values kept only for backward.
  Half forward;
  /// From the inputs, the cotangents of the active outputs and the saved values to the wanted gradients.
  Half backward;
  /// Which of forward's outputs each saved value is.
  std::vector<size_t> saved;
  /// Those of forward's outputs that a gradient can be given, each with the waypoint it is.
  std::map<size_t, ir::Value> waypoints;
  /// The gradients that backward leaves out because they are cotangents as given, each with that input's
  /// slot.
  std::map<size_t, size_t> passed_on;
};
using Plans = Halves<plan::Plan>;

/// The stages of both plans, forward's first.
struct GpuKernels {
  struct Launch {
    size_t kernel;
    int64_t phases;
  };
  std::vector<std::vector<std::variant<Launch, lower::gpu::Product>>> stages;
  std::vector<lower::gpu::Distributed> kernels;
};

/// The IR after one pass. `part` says of what: "kernel", "forward", "backward stage0" and so on.
struct Snapshot {
  std::string part;
  std::string pass;
  std::string text;
  /// Empty if the text is that of a whole plan.
  ir::Function function{};
};

class Pipeline {
 public:
  /// Only a CPU has more than the plain schedule.
  explicit Pipeline(const plan::Schedule& schedule = {}, std::vector<Snapshot>* snapshots = nullptr)
      : schedule_(schedule), snapshots_(snapshots) {}

  /// What comes before differentiation.
  ir::Function prepare(const ir::Function& primal);
  /// `wanted` marks the inputs whose gradients will be asked for. With none, backward is empty.
  Plans plan(const ir::Function& primal, const autodiff::Mask& wanted);
  /// One kernel for each stage, forward's first.
  std::vector<ir::Function> lower_for_cpu(const Plans& plans, const cpu::Target& target);
  GpuKernels lower_for_gpu(const Plans& plans);
  /// Why the schedule could not be followed in `plans`, once they are lowered; empty if it was.
  std::string refusal(const Plans& plans) const;

 private:
  ir::Function optimize(ir::Function function);
  plan::Plan plan_half(const std::string& half, const ir::Function& function);
  void for_each_stage(const Plans& plans, const std::function<void(const plan::Stage&)>& visit);
  ir::Function lower_for_cpu(const plan::Stage& stage, const lower::Registers& registers);
  void lower_for_gpu(plan::Stage stage, int64_t vector, GpuKernels& lowered);

  // Passes leave behind what they replaced. Each result is swept, checked and, for `explain`, recorded.
  ir::Function after(std::string_view pass, const ir::Function& result);
  ir::Function step(std::string_view pass, const ir::Function& result);
  ir::Function recorded(std::string_view pass, ir::Function function);

  plan::Schedule schedule_;
  bool has_tiled_ = false;
  std::vector<Snapshot>* snapshots_;
  std::string part_;
};

}  // namespace vicinal::compiler
