#include "compiler/pipeline.h"

#include <algorithm>
#include <chrono>

#include "codegen/cpu/compile.h"
#include "codegen/cpu/jit.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "lower/access.h"
#include "lower/build_loops.h"
#include "lower/gemm.h"
#include "lower/invariants.h"
#include "lower/math.h"
#include "lower/prefetch.h"
#include "lower/reductions.h"
#include "lower/tile.h"
#include "lower/vectorize.h"
#include "passes/cse.h"
#include "passes/dead_code.h"
#include "passes/dense.h"
#include "passes/factor.h"
#include "passes/fold.h"
#include "passes/fuse_dots.h"
#include "passes/hoist.h"
#include "passes/products.h"
#include "passes/save.h"
#include "passes/widen.h"
#include "plan/fuse.h"
#include "support/log.h"

namespace vicinal::compiler {
namespace {

using ir::Function;

/// Everything up to machine code: the stages of both plans, forward's first, and their kernels.
struct Lowered {
  plan::Plan forward;
  plan::Plan backward;
  std::vector<size_t> saved;
  std::map<size_t, ir::Value> waypoints;
  std::vector<Function> kernels;
};

int64_t widest_float_bytes(const Function& function) {
  // Python's floats enter as shared doubles, and say nothing about the width of the work.
  const auto is_double = [](const ir::Node& node) {
    return node.type.dtype == ir::DType::F64 && node.type.domain != ir::Domain::Shared;
  };
  return bytes_of(std::ranges::any_of(function.nodes, is_double) ? ir::DType::F64 : ir::DType::F32);
}

class Pipeline {
 public:
  Pipeline(cpu::Target target, std::vector<Snapshot>* snapshots)
      : target_(std::move(target)), snapshots_(snapshots) {}

  Lowered run(const Function& primal, const autodiff::Mask& wanted) {
    Function function = prepare(primal);
    const ir::Values waypoints = autodiff::waypoints_of(function, wanted);
    function =
        after("differentiate",
              autodiff::differentiate(function, wanted, autodiff::active_outputs(primal, wanted), waypoints));
    function = optimize(function);
    const lower::Registers registers{target_.vector_bytes, target_.vector_registers,
                                     widest_float_bytes(function)};
    const passes::Halves halves =
        passes::recompute_or_save(function, primal.inputs().size(), primal.outputs.size(), waypoints);
    Lowered lowered{
        .forward = {}, .backward = {}, .saved = halves.saved, .waypoints = halves.waypoints, .kernels = {}};
    lowered.forward = plan_and_lower("forward", halves.forward, registers, lowered.kernels);
    if (!halves.backward.outputs.empty())
      lowered.backward = plan_and_lower("backward", halves.backward, registers, lowered.kernels);
    return lowered;
  }

  /// What comes before differentiation.
  Function prepare(const Function& primal) {
    using namespace passes;
    part_ = "kernel";
    Function function = after("frontend", primal);
    function = after("widen_halves", widen_halves(function));
    function = after("choose_products", fold(choose_products(function)));
    function = after("multiply_after_sums", fold(multiply_after_sums(function)));
    function = after("multiply_at_endpoints", multiply_at_endpoints(function));
    return after("expand_thin_products", fold(expand_thin_products(function)));
  }

 private:
  Function optimize(Function function) {
    using namespace passes;
    // Two cotangents of one 16-bit output are added, which has to be widened too.
    function = after("fold", fold(autodiff::drop_detach(widen_halves(function))));
    function = after("eliminate_common_subexpressions", eliminate_common_subexpressions(function));
    function = after("hoist_to_endpoints", hoist_to_endpoints(function));
    function = after("factor_sums", factor_sums(function));
    // Factoring leaves new products of one endpoint's values.
    function = after("hoist_to_endpoints again", hoist_to_endpoints(function));
    function = after("sink_cheap_rows", sink_cheap_rows(function));
    return after("fuse_dots", fuse_dots(function));
  }

  plan::Plan plan_and_lower(const std::string& half, const Function& function,
                            const lower::Registers& registers, std::vector<Function>& kernels) {
    part_ = half;
    // Folding turns the parts of saved outputs that edges read into views of one gather.
    plan::Plan plan = plan::fuse_into_stages(after("recompute_or_save", passes::fold(function)));
    if (snapshots_ != nullptr) snapshots_->push_back({part_, "fuse_into_stages", to_string(plan)});
    for (const plan::Stage& stage : plan.stages) {
      part_ = fmt::format("{} {}", half, cpu::kernel_name(kernels.size()));
      log::debug("{}: {}", part_, heading_of(stage));
      kernels.push_back(lower_stage(stage, registers));
    }
    return plan;
  }

  Function lower_stage(const plan::Stage& stage, const lower::Registers& registers) {
    using namespace lower;
    const auto step = [&](std::string_view pass, const Function& result) {
      return after(pass, result, ir::verify_loops);
    };
    Function loops = step("build_loops", build_loops(stage));
    loops = step("lower_reductions", lower_reductions(loops));
    loops = step("lower_access", lower_access(loops, CsrTopology()));
    loops = step("expand_math", expand_math(loops));
    loops = step("hoist_invariants", hoist_invariants(loops));
    loops = step("insert_prefetches", insert_prefetches(loops));
    loops = step("tile_features", tile_features(loops, registers));
    loops = step("vectorize", vectorize(loops, registers));
    return step("expand_products", expand_products(loops, registers));
  }

  /// Passes leave behind what they replaced. Each result is swept, checked and, for `explain`, recorded.
  Function after(std::string_view pass, const Function& result,
                 void (*verify)(const Function&) = ir::verify_graph) {
    Function swept = passes::eliminate_dead_code(result);
    verify(swept);
    if (snapshots_ != nullptr) snapshots_->push_back({part_, std::string(pass), to_string(swept)});
    return swept;
  }

  cpu::Target target_;
  std::vector<Snapshot>* snapshots_;
  std::string part_;
};

}  // namespace

Compiled compile(const Function& function, const autodiff::Mask& wanted, const cpu::Target& target,
                 const std::filesystem::path& cache_folder) {
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  };
  Lowered lowered = Pipeline(target, nullptr).run(function, wanted);
  const double lowering = elapsed();
  const cpu::ObjectCode object = cpu::compile_object(lowered.kernels, target, DiskCache(cache_folder));
  const auto code = std::make_shared<const cpu::LoadedCode>(object.bytes);

  size_t next = 0;
  const auto link = [&](plan::Plan plan) {
    runtime::Executable executable{std::move(plan), {}, code};
    for (; executable.kernels.size() < executable.plan.stages.size(); ++next) {
      executable.kernels.push_back(
          {reinterpret_cast<runtime::Kernel::Entry>(code->address_of(cpu::kernel_name(next))),
           lower::signature_of(lowered.kernels[next])});
    }
    return executable;
  };
  Compiled compiled{link(std::move(lowered.forward)), link(std::move(lowered.backward)), lowered.saved,
                    lowered.waypoints, object.is_from_cache};
  log::debug("{} {} stages for {} in {:.1f} ms, of which {:.1f} ms before LLVM",
             object.is_from_cache ? "loaded" : "compiled", next, target.cpu, elapsed(), lowering);
  return compiled;
}

Function gradient(const Function& function, const autodiff::Mask& wanted, const autodiff::Mask& seeded,
                  const ir::Values& waypoints) {
  return autodiff::gradient(Pipeline({}, nullptr).prepare(function), wanted, seeded, waypoints);
}

Explanation explain(const Function& function, const autodiff::Mask& wanted, const cpu::Target& target) {
  Explanation explanation;
  const Lowered lowered = Pipeline(target, &explanation.snapshots).run(function, wanted);
  for (const size_t output : lowered.saved) {
    if (output >= function.outputs.size())
      explanation.kept.push_back(lowered.forward.buffers[lowered.forward.inputs + output]);
  }
  cpu::Listing listing = cpu::list_code(lowered.kernels, target);
  explanation.llvm = std::move(listing.llvm);
  explanation.assembly = std::move(listing.assembly);
  return explanation;
}

}  // namespace vicinal::compiler
