#include "plan/plan.h"

#include <fmt/ranges.h>

#include "ir/text.h"

namespace vicinal::plan {

std::string heading_of(const Stage& stage) {
  const auto names = [](const std::vector<size_t>& buffers) {
    return buffers.empty() ? "" : fmt::format(" b{}", fmt::join(buffers, ", b"));
  };
  const std::string direction =
      stage.walk.map == ir::Map::None ? "" : fmt::format(" by {}", name_of(stage.walk.map));
  const std::string_view manner = stage.walk.scatters ? " that scatters"
                                  : stage.accumulates ? " in parts"
                                                      : "";
  return fmt::format("stage{}{} over {}:{} ->{}", direction, manner, name_of(stage.walk.domain),
                     names(stage.reads), names(stage.writes));
}

std::string to_string(const Plan& plan) {
  std::string text;
  for (size_t buffer = plan.inputs + plan.outputs; buffer < plan.buffers.size(); ++buffer) {
    text += fmt::format("# temporary b{} : {}\n", buffer, ir::to_string(plan.buffers[buffer]));
  }
  for (const Stage& stage : plan.stages)
    text += fmt::format("# {}\n{}", heading_of(stage), ir::to_string(stage.body));
  return text;
}

}  // namespace vicinal::plan
