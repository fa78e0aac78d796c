#include "compiler/compile.h"

#include <algorithm>
#include <chrono>

#include "codegen/cpu/compile.h"
#include "codegen/cpu/jit.h"
#include "codegen/cuda/emit.h"
#include "support/log.h"

namespace vicinal::compiler {
namespace {

using ir::Function;

/// Logs how long a compilation took, and how much of that went on Vicinal's own passes.
class Stopwatch {
 public:
  void note_lowered() { lowering_ = elapsed(); }

  void report(bool is_from_cache, size_t stages, const std::string& target) const {
    log::debug("{} {} stages for {} in {:.1f} ms, of which {:.1f} ms before code generation",
               is_from_cache ? "loaded" : "compiled", stages, target, elapsed(), lowering_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  double elapsed() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

  Clock::time_point start_ = Clock::now();
  double lowering_ = 0;
};

cuda::Kernel link(cuda::Entry entry, const lower::gpu::Distributed& distributed, int64_t phases) {
  const Function& kernel = distributed.kernel;
  return {entry,
          lower::signature_of(kernel).arrays,
          cuda::scalars_of(kernel),
          cuda::scratch_stride(kernel),
          distributed.lanes,
          phases};
}

bool sums_in_parts(const plan::Stage& stage) {
  return std::ranges::any_of(stage.body.nodes, [](const ir::Node& node) {
    return plan::is_shared_sum(node) || node.op == ir::Op::OuterSum;
  });
}

}  // namespace

Compiled<runtime::Executable> compile(const Function& function, const autodiff::Mask& wanted,
                                      const cpu::Target& target, const plan::Schedule& schedule,
                                      const std::filesystem::path& cache_folder) {
  Stopwatch stopwatch;
  Pipeline pipeline(schedule);
  const Plans plans = pipeline.plan(function, wanted);
  const std::vector<Function> kernels = pipeline.lower_for_cpu(plans, target);
  stopwatch.note_lowered();
  const cpu::ObjectCode object = cpu::compile_object(kernels, target, DiskCache(cache_folder));
  const auto code = std::make_shared<const cpu::LoadedCode>(object.bytes);

  size_t next = 0;
  const auto link_plan = [&](const plan::Plan& plan) {
    runtime::Executable executable{plan, schedule, {}, code};
    for (; executable.kernels.size() < plan.stages.size(); ++next) {
      executable.kernels.push_back(
          {reinterpret_cast<runtime::Kernel::Entry>(code->address_of(cpu::kernel_name(next))),
           lower::signature_of(kernels[next])});
    }
    return executable;
  };
  Compiled<runtime::Executable> compiled{
      {link_plan(plans.forward), link_plan(plans.backward), plans.saved, plans.waypoints, plans.passed_on},
      object.is_from_cache};
  stopwatch.report(object.is_from_cache, next, target.cpu);
  return compiled;
}

Compiled<cuda::Executable> compile(const Function& function, const autodiff::Mask& wanted,
                                   const std::shared_ptr<cuda::Device>& device,
                                   const std::filesystem::path& cache_folder) {
  Stopwatch stopwatch;
  Pipeline pipeline;
  const Plans plans = pipeline.plan(function, wanted);
  const GpuKernels lowered = pipeline.lower_for_gpu(plans);
  stopwatch.note_lowered();
  const DiskCache cache(cache_folder);
  const cuda::Device::Loaded code = device->load(cuda::emit_source(lowered.kernels), cache);

  size_t next = 0;
  const auto link_plan = [&](const plan::Plan& plan) {
    cuda::Executable executable{plan, {}, device, {}};
    if (std::ranges::any_of(plan.stages, sums_in_parts)) executable.totals.emplace(*device, cache);
    for (; executable.steps.size() < plan.stages.size(); ++next) {
      cuda::Steps& steps = executable.steps.emplace_back();
      for (const auto& step : lowered.stages[next]) {
        if (const auto* launch = std::get_if<GpuKernels::Launch>(&step)) {
          cuda::Entry entry = device->entry(code.module, cuda::kernel_name(launch->kernel));
          steps.emplace_back(link(entry, lowered.kernels[launch->kernel], launch->phases));
        } else {
          steps.emplace_back(cuda::Product(*device, cache, std::get<lower::gpu::Product>(step)));
        }
      }
    }
    return executable;
  };
  Compiled<cuda::Executable> compiled{
      {link_plan(plans.forward), link_plan(plans.backward), plans.saved, plans.waypoints, plans.passed_on},
      code.is_from_cache};
  stopwatch.report(code.is_from_cache, next, device->target().architecture());
  return compiled;
}

Function gradient(const Function& function, const autodiff::Mask& wanted, const autodiff::Mask& seeded,
                  const ir::Values& waypoints) {
  return autodiff::gradient(Pipeline().prepare(function), wanted, seeded, waypoints);
}

std::string refusal(const Function& function, const cpu::Target& target, plan::Schedule schedule) {
  if (schedule.feature_tile == 0 && schedule.source_partitions == 1) return "";
  autodiff::Mask wanted;
  for (const ir::Value input : function.inputs()) wanted.push_back(is_float(function[input].type.dtype));
  schedule.scatters_to_winners = false;
  Pipeline pipeline(schedule);
  const Plans plans = pipeline.plan(function, wanted);
  pipeline.lower_for_cpu(plans, target);
  return pipeline.refusal(plans);
}

Explanation explain(const Function& function, const autodiff::Mask& wanted,
                    const std::variant<const cpu::Target*, const cuda::Target*>& target,
                    const plan::Schedule& schedule) {
  Explanation explanation;
  Pipeline pipeline(schedule, &explanation.snapshots);
  const Plans& plans = explanation.plans = pipeline.plan(function, wanted);
  if (const auto* const* processor = std::get_if<const cpu::Target*>(&target)) {
    const cpu::Listing listing = cpu::list_code(pipeline.lower_for_cpu(plans, **processor), **processor);
    explanation.listings = {{"llvm", listing.llvm}, {"asm", listing.assembly}};
  } else {
    explanation.listings = list_cuda(*std::get<const cuda::Target*>(target),
                                     cuda::emit_source(pipeline.lower_for_gpu(plans).kernels));
  }

  return explanation;
}

Listings list_cuda(const cuda::Target& target, const std::string& source) {
  const cuda::Listing listing = target.list(source);
  return {{"cuda", source}, {"ptx", listing.ptx}, {"ptxas", listing.report}};
}

}  // namespace vicinal::compiler
