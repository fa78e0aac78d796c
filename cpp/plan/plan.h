// A plan is data: buffers whose row counts come from the graph, and the stages that fill them, in order.
#pragma once

#include <string>
#include <vector>

#include "plan/walk.h"

namespace vicinal::plan {

/// One parallel loop.
struct Stage {
  /// Its key, if any, is an input of the body.
  Walk walk;
  /// Graph IR from the buffers in `reads` to those in `writes`.
  ir::Function body{};
  std::vector<size_t> reads{};
  std::vector<size_t> writes{};
  /// Whether it runs once for each part of the edges, and combines its reductions with what is stored.
  bool accumulates = false;
};

struct Plan {
  /// The function's inputs, then its outputs, then temporaries.
  std::vector<ir::Type> buffers;
  size_t inputs = 0;
  size_t outputs = 0;
  std::vector<Stage> stages;
};

/// A line such as `stage by dst over vertex: b0, b1 -> b3`.
std::string heading_of(const Stage& stage);
std::string to_string(const Plan& plan);

}  // namespace vicinal::plan
