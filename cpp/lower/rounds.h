// Orders the values of a stage with matrix products into rounds, and says which of them pass from one round
// to another in blocks. A round is a loop over the points, followed by work on whole blocks.
#pragma once

#include <vector>

#include "plan/plan.h"

namespace vicinal::lower {

/// With scarce memory, blocks hold only what products and reductions need. With ample memory they also hold
/// what is costly to compute again, and costly scalars are computed for many rows at once.
enum class BlockMemory : uint8_t { Scarce, Ample };

struct Round {
  /// What the loop stores: outputs, by slot, and values that go into blocks.
  std::vector<size_t> outputs;
  ir::Values kept;
  /// What follows the loop: products and their sums, and elementwise work on one scalar of each row.
  ir::Values products;
  ir::Values scalars;
};

std::vector<Round> plan_rounds(const plan::Stage& stage, BlockMemory memory);

}  // namespace vicinal::lower
