#include "compiler/pipeline.h"

#include <algorithm>

#include "ir/text.h"
#include "ir/verify.h"
#include "lower/access.h"
#include "lower/build_loops.h"
#include "lower/gemm.h"
#include "lower/gpu/assign.h"
#include "lower/gpu/batch_loads.h"
#include "lower/gpu/bypass_blocks.h"
#include "lower/gpu/online_softmax.h"
#include "lower/gpu/row_reductions.h"
#include "lower/gpu/spread.h"
#include "lower/invariants.h"
#include "lower/math.h"
#include "lower/prefetch.h"
#include "lower/reductions.h"
#include "lower/stream.h"
#include "lower/tile.h"
#include "lower/vectorize.h"
#include "passes/cse.h"
#include "passes/dead_code.h"
#include "passes/dense.h"
#include "passes/extremes.h"
#include "passes/factor.h"
#include "passes/fold.h"
#include "passes/fuse_dots.h"
#include "passes/generated.h"
#include "passes/hoist.h"
#include "passes/products.h"
#include "passes/save.h"
#include "passes/scatter.h"
#include "passes/widen.h"
#include "plan/column_tiles.h"
#include "plan/fuse.h"
#include "plan/split.h"
#include "support/log.h"

namespace vicinal::compiler {
namespace {

using ir::Function;

int64_t widest_float_bytes(const Plans& plans) {
  // Python's floats enter as shared doubles, and say nothing about the width of the work.
  const auto is_double = [](const ir::Node& node) {
    return node.type.dtype == ir::DType::F64 && node.type.domain != ir::Domain::Shared;
  };
  const auto has_doubles = [&](const plan::Stage& stage) {
    return std::ranges::any_of(stage.body.nodes, is_double);
  };
  const bool is_wide = std::ranges::any_of(plans.forward.stages, has_doubles) ||
                       std::ranges::any_of(plans.backward.stages, has_doubles);
  return bytes_of(is_wide ? ir::DType::F64 : ir::DType::F32);
}

/// As many elements of the widest input rows as one load can fetch.
int64_t elements_in_a_load(const plan::Plan& plan) {
  ir::Type widest{ir::DType::F32, {0}};
  for (const ir::Type& type : plan.buffers | std::views::take(plan.inputs)) {
    if (is_float(type.dtype) && type.domain != ir::Domain::Shared && type.elements() > widest.elements())
      widest = type;
  }
  return lower::gpu::kVectorBytes / bytes_of(widest.dtype);
}

}  // namespace

Function Pipeline::prepare(const Function& primal) {
  using namespace passes;
  part_ = "kernel";
  Function function = after("frontend", primal);
  function = after("widen_halves", widen_halves(function));
  function = after("regroup_generated_matrices", regroup_generated_matrices(function));
  function = after("choose_products", fold(choose_products(function)));
  function = after("multiply_after_sums", fold(multiply_after_sums(function)));
  function = after("multiply_at_endpoints", multiply_at_endpoints(function));
  function = after("expand_thin_products", fold(expand_thin_products(function)));
  return after("narrow_extremes", narrow_extremes(function));
}

Plans Pipeline::plan(const Function& primal, const autodiff::Mask& wanted) {
  Function function = prepare(primal);
  const ir::Values waypoints = autodiff::waypoints_of(function, wanted);
  function =
      after("differentiate",
            autodiff::differentiate(function, wanted, autodiff::active_outputs(primal, wanted), waypoints));
  function = optimize(function);
  const passes::Halves halves =
      passes::recompute_or_save(function, primal.inputs().size(), primal.outputs.size(), waypoints);
  Plans plans{plan_half("forward", halves.forward), {}, halves.saved, halves.waypoints, halves.passed_on};
  if (std::ranges::count(wanted, true) > 0) plans.backward = plan_half("backward", halves.backward);
  return plans;
}

Function Pipeline::optimize(Function function) {
  using namespace passes;
  // Two cotangents of one 16-bit output are added, which has to be widened too.
  function = after("fold", fold(autodiff::drop_detach(widen_halves(function))));
  function = after("eliminate_common_subexpressions", eliminate_common_subexpressions(function));
  function = after("hoist_to_endpoints", hoist_to_endpoints(function));
  function = after("factor_sums", factor_sums(function));
  // Factoring leaves new products of one endpoint's values.
  function = after("hoist_to_endpoints again", hoist_to_endpoints(function));
  if (schedule_.scatters_to_winners) function = after("scatter_to_winners", scatter_to_winners(function));
  function = after("sink_cheap_rows", sink_cheap_rows(function));
  return after("fuse_dots", fuse_dots(function));
}

plan::Plan Pipeline::plan_half(const std::string& half, const Function& function) {
  part_ = half;
  // Folding turns the parts of saved outputs that edges read into views of one gather.
  plan::Plan plan = plan::fuse_into_stages(after("recompute_or_save", passes::fold(function)));
  if (schedule_.order != plan::Order::ById || schedule_.source_partitions > 1) plan = defer_shared_sums(plan);
  if (schedule_.packs_tiles) {
    const size_t untiled = plan.stages.size();
    plan = pack_tiles(plan, schedule_.feature_tile);
    has_tiled_ = has_tiled_ || plan.stages.size() != untiled;
  }
  if (schedule_.packs_fields) plan = pack_fields(plan);
  if (schedule_.source_partitions > 1) plan = accumulate_in_parts(plan);
  if (snapshots_ != nullptr) snapshots_->push_back({part_, "fuse_into_stages", to_string(plan)});
  return plan;
}

std::vector<Function> Pipeline::lower_for_cpu(const Plans& plans, const cpu::Target& target) {
  const lower::Registers registers{target.vector_bytes, target.vector_registers, widest_float_bytes(plans)};
  std::vector<Function> kernels;
  for_each_stage(plans,
                 [&](const plan::Stage& stage) { kernels.push_back(lower_for_cpu(stage, registers)); });
  return kernels;
}

Function Pipeline::lower_for_cpu(const plan::Stage& stage, const lower::Registers& registers) {
  using namespace lower;
  if (stage.walk.scatters) return step("build_loops", {});
  Function loops = step("build_loops", build_loops(stage, BlockMemory::Ample));
  loops = step("lower_reductions", lower_reductions(loops, Meeting::AtBarrier));
  loops = step("lower_access", lower_access(loops, CsrTopology(counts_visits(stage, schedule_))));
  loops = step("expand_math", expand_math(loops));
  loops = step("hoist_invariants", hoist_invariants(loops));
  if (schedule_.prefetches) loops = step("insert_prefetches", insert_prefetches(loops));
  const ir::Value untiled = loops.size();
  loops = step("tile_features", tile_features(loops, registers, schedule_.feature_tile));
  has_tiled_ = has_tiled_ || loops.size() != untiled;
  loops = step("vectorize", vectorize(loops, registers));
  if (schedule_.prefetches) loops = step("spread_prefetches", spread_prefetches(loops));
  if (schedule_.streams) loops = step("stream_outputs", stream_outputs(loops));
  return step("expand_products", expand_products(loops, registers));
}

std::string Pipeline::refusal(const Plans& plans) const {
  const auto accumulates = [](const plan::Plan& plan) {
    return std::ranges::any_of(plan.stages, &plan::Stage::accumulates);
  };
  if (schedule_.source_partitions > 1 && !accumulates(plans.forward) && !accumulates(plans.backward)) {
    return "source_partitions needs a traversal with a single sweep over the edges, and no matrix product or "
           "winning edge; a softmax or a variance takes two sweeps";
  }
  if (schedule_.feature_tile > 0 && !has_tiled_) {
    return fmt::format("feature_tile={} needs a reduction of wider rows whose columns do not mix",
                       schedule_.feature_tile);
  }
  return "";
}

GpuKernels Pipeline::lower_for_gpu(const Plans& plans) {
  GpuKernels lowered;
  for_each_stage(plans, [&](const plan::Stage& stage) {
    lower_for_gpu(stage, elements_in_a_load(plans.forward), lowered);
  });
  return lowered;
}

void Pipeline::lower_for_gpu(plan::Stage stage, int64_t vector, GpuKernels& lowered) {
  using namespace lower;
  if (is_endpoint(stage.walk.map))
    stage.body =
        recorded("shift_sums_online", passes::eliminate_dead_code(gpu::shift_sums_online(stage.body)));
  const Function rounds = step("build_loops", build_loops(stage));
  const auto parts = gpu::cut_at_products(step("bypass_blocks", gpu::bypass_blocks(rounds)));
  auto& launches = lowered.stages.emplace_back();
  const std::string name = part_;
  for (const auto& part : parts) {
    if (const auto* product = std::get_if<gpu::Product>(&part)) {
      launches.emplace_back(*product);
      continue;
    }
    part_ = fmt::format("{} kernel{}", name, lowered.kernels.size());
    Function loops =
        step("lower_reductions", lower_reductions(std::get<Function>(part), Meeting::InNextLaunch));
    launches.emplace_back(GpuKernels::Launch{lowered.kernels.size(), gpu::phases_of(loops)});
    loops = step("assign_points", gpu::assign_points(loops, stage.walk.map));
    loops = step("lower_access", lower_access(loops, CsrTopology()));
    loops = step("expand_beyond_libm", expand_beyond_libm(loops));
    loops = step("simplify_row_reductions", gpu::simplify_row_reductions(loops));
    const auto [scalars, lanes] = gpu::distribute(loops, vector);
    loops = step("hoist_invariants", hoist_invariants(step("distribute", scalars)));
    lowered.kernels.push_back({step("batch_loads", gpu::batch_loads(loops)), lanes});
  }
}

void Pipeline::for_each_stage(const Plans& plans, const std::function<void(const plan::Stage&)>& visit) {
  size_t number = 0;
  for (const plan::Plan* half : {&plans.forward, &plans.backward}) {
    for (const plan::Stage& stage : half->stages) {
      part_ = fmt::format("{} stage{}", half == &plans.forward ? "forward" : "backward", number++);
      log::debug("{}: {}", part_, heading_of(stage));
      visit(stage);
    }
  }
}

Function Pipeline::after(std::string_view pass, const Function& result) {
  Function swept = passes::eliminate_dead_code(result);
  ir::verify_graph(swept);
  return recorded(pass, std::move(swept));
}

Function Pipeline::step(std::string_view pass, const Function& result) {
  Function swept = passes::eliminate_dead_code(result);
  ir::verify_loops(swept);
  return recorded(pass, std::move(swept));
}

Function Pipeline::recorded(std::string_view pass, Function function) {
  if (snapshots_ != nullptr) snapshots_->push_back({part_, std::string(pass), to_string(function), function});
  return function;
}

}  // namespace vicinal::compiler
