// What one visit to an edge costs, and which per-edge values are cheaper to keep than to compute again.
#pragma once

#include <vector>

#include "ir/function.h"

namespace vicinal::plan {

/// The work of a pass over edges: from values that are `given` in memory to the `roots`.
struct EdgeWork {
  const ir::Function& function;
  /// The direction of the pass. Rows gathered along it are at hand; the others are scattered.
  ir::Map map;
  ir::Values roots;
  std::vector<bool> given;

  /// The values that the pass computes or reads.
  std::vector<bool> cone() const;
  int64_t cost() const;

  /// Picks narrow values among those `computed_earlier` that save more than they cost to keep, which is
  /// `price` beyond reading them, and makes them given.
  ir::Values keep_costly(const std::vector<bool>& computed_earlier, int64_t price);
};

}  // namespace vicinal::plan
