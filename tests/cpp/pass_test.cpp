// Runs the cases in tests/ir. Each file is named after a pass, and each case in it reads:
//
//     ==== what it shows
//     the IR that goes in
//     ----
//     the IR that must come out, or the word "unchanged"
//
// Dead code is dropped from the result, as the pipeline does after every pass.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <map>

#include "autodiff/reverse.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "lower/access.h"
#include "lower/build_loops.h"
#include "lower/gemm.h"
#include "lower/gpu/assign.h"
#include "lower/gpu/batch_loads.h"
#include "lower/gpu/bypass_blocks.h"
#include "lower/gpu/distribute.h"
#include "lower/gpu/online_softmax.h"
#include "lower/gpu/row_reductions.h"
#include "lower/gpu/steps.h"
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

namespace vicinal {
namespace {

using ir::Function;
using Pass = std::function<std::string(const Function&)>;

constexpr lower::Registers kAvx2{.bytes = 32, .count = 16, .element_bytes = 4};

/// The text of a result, which must be legal and must parse back to itself.
std::string text_of(const Function& result, void (*verify)(const Function&)) {
  const Function swept = passes::eliminate_dead_code(result);
  verify(swept);
  std::string text = to_string(swept);
  EXPECT_EQ(to_string(ir::parse(text)), text);
  return text;
}

Pass on_graphs(const std::function<Function(const Function&)>& pass) {
  return [pass](const Function& function) { return text_of(pass(function), ir::verify_graph); };
}

Pass on_loops(const std::function<Function(const Function&)>& pass) {
  return [pass](const Function& function) { return text_of(pass(function), ir::verify_loops); };
}

Function differentiate_all(const Function& function) {
  const autodiff::Mask wanted(function.inputs().size(), true);
  return autodiff::differentiate(function, wanted, autodiff::active_outputs(function, wanted));
}

/// With every output and every waypoint seeded.
Function gradient_of_all(const Function& function) {
  const autodiff::Mask wanted(function.inputs().size(), true);
  const ir::Values waypoints = autodiff::waypoints_of(function, wanted);
  return autodiff::gradient(function, wanted,
                            autodiff::Mask(function.outputs.size() + waypoints.size(), true), waypoints);
}

/// The last input is the cotangent of the first output, and the other outputs are gradients.
std::string split(const Function& joint) {
  const passes::Halves halves = passes::recompute_or_save(joint, joint.inputs().size() - 1, 1);
  return "# forward\n" + text_of(halves.forward, ir::verify_graph) + "# backward\n" +
         text_of(halves.backward, ir::verify_graph);
}

std::string cut_first_stage(const Function& function) {
  std::string text;
  for (const auto& part :
       lower::gpu::cut_at_products(lower::build_loops(plan::fuse_into_stages(function).stages.at(0)))) {
    const auto* product = std::get_if<lower::gpu::Product>(&part);
    text += product != nullptr ? fmt::format("# {}\n", info(product->op).name)
                               : text_of(std::get<Function>(part), ir::verify_loops);
  }
  return text;
}

std::string distribute(const Function& function) {
  const auto [kernel, lanes] = lower::gpu::distribute(function, 4);
  return fmt::format("# {} lanes\n{}", lanes, text_of(kernel, ir::verify_loops));
}

Pass on_plans(plan::Plan (*pass)(plan::Plan)) {
  return [pass](const Function& function) { return to_string(pass(plan::fuse_into_stages(function))); };
}

const std::map<std::string, Pass> kPasses{
    {"differentiate", on_graphs(differentiate_all)},
    {"gradient", on_graphs(gradient_of_all)},
    {"widen_halves", on_graphs(passes::widen_halves)},
    {"choose_products",
     on_graphs([](const Function& function) { return passes::fold(passes::choose_products(function)); })},
    {"regroup_generated_matrices", on_graphs(passes::regroup_generated_matrices)},
    {"multiply_after_sums", on_graphs(passes::multiply_after_sums)},
    {"multiply_at_endpoints", on_graphs(passes::multiply_at_endpoints)},
    {"expand_thin_products", on_graphs(passes::expand_thin_products)},
    {"fold", on_graphs(passes::fold)},
    {"eliminate_common_subexpressions", on_graphs(passes::eliminate_common_subexpressions)},
    {"eliminate_dead_code", on_graphs(passes::eliminate_dead_code)},
    {"hoist_to_endpoints", on_graphs(passes::hoist_to_endpoints)},
    {"factor_sums", on_graphs(passes::factor_sums)},
    {"sink_cheap_rows", on_graphs(passes::sink_cheap_rows)},
    {"fuse_dots", on_graphs(passes::fuse_dots)},
    {"recompute_or_save", split},
    {"fuse_into_stages",
     [](const Function& function) { return to_string(plan::fuse_into_stages(function)); }},
    {"build_loops", on_loops([](const Function& function) {
       return lower::build_loops(plan::fuse_into_stages(function).stages.at(0));
     })},
    {"plan_rounds", on_loops([](const Function& function) {
       return lower::build_loops(plan::fuse_into_stages(function).stages.at(0), lower::BlockMemory::Ample);
     })},
    {"lower_reductions", on_loops([](const Function& function) {
       return lower_reductions(function, lower::Meeting::AtBarrier);
     })},
    {"lower_access",
     on_loops([](const Function& function) { return lower_access(function, lower::CsrTopology()); })},
    {"expand_math", on_loops(lower::expand_math)},
    {"hoist_invariants", on_loops(lower::hoist_invariants)},
    {"insert_prefetches", on_loops(lower::insert_prefetches)},
    {"spread_prefetches", on_loops(lower::spread_prefetches)},
    {"pack_tiles", on_plans([](plan::Plan plan) { return pack_tiles(std::move(plan), 2); })},
    {"tile_features", on_loops([](const Function& function) { return tile_features(function, kAvx2); })},
    {"expand_products", on_loops([](const Function& function) { return expand_products(function, kAvx2); })},
    {"vectorize", on_loops([](const Function& function) { return vectorize(function, kAvx2); })},
    {"shift_sums_online",
     [](const Function& function) {
       return to_string(passes::eliminate_dead_code(lower::gpu::shift_sums_online(function)));
     }},
    {"narrow_extremes", on_graphs(passes::narrow_extremes)},
    {"scatter_to_winners", on_graphs(passes::scatter_to_winners)},
    {"defer_shared_sums", on_plans(plan::defer_shared_sums)},
    {"accumulate_in_parts", on_plans(plan::accumulate_in_parts)},
    {"pack_fields", on_plans(plan::pack_fields)},
    {"stream_outputs", on_loops(lower::stream_outputs)},
    {"bypass_blocks", on_loops(lower::gpu::bypass_blocks)},
    {"cut_at_products", cut_first_stage},
    {"assign_points",
     on_loops([](const Function& function) { return lower::gpu::assign_points(function, ir::Map::Dst); })},
    {"expand_beyond_libm", on_loops(lower::expand_beyond_libm)},
    {"simplify_row_reductions", on_loops(lower::gpu::simplify_row_reductions)},
    {"distribute", distribute},
    {"batch_loads", on_loops(lower::gpu::batch_loads)},
};

struct Case {
  std::string title;
  std::string input{};
  std::string expected{};
};

std::vector<Case> read_cases(const std::string& pass) {
  std::vector<Case> cases;
  std::string* part = nullptr;
  std::ifstream file(std::filesystem::path(VICINAL_IR_CASES) / (pass + ".ir"));
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("====")) {
      part = &cases.emplace_back(Case{line}).input;
    } else if (line == "----" && !cases.empty()) {
      part = &cases.back().expected;
    } else if (part != nullptr && !line.empty()) {
      *part += line + "\n";
    }
  }
  return cases;
}

using PassTest = testing::TestWithParam<std::pair<const std::string, Pass>>;

TEST_P(PassTest, GivesTheExpectedText) {
  const auto& [name, pass] = GetParam();
  const std::vector<Case> cases = read_cases(name);
  ASSERT_FALSE(cases.empty());
  for (const auto& [title, input, expected] : cases) {
    const Function function = ir::parse(input);
    const std::string result = pass(function);
    EXPECT_TRUE(result == (expected == "unchanged\n" ? to_string(function) : expected))
        << name << ".ir " << title << "\n"
        << result << "----";
  }
}

INSTANTIATE_TEST_SUITE_P(Passes, PassTest, testing::ValuesIn(kPasses),
                         [](const auto& test) { return test.param.first; });

}  // namespace
}  // namespace vicinal
