// What one visit to an edge costs, and which per-edge values are cheaper to keep than to compute again.
#pragma once

#include <vector>

#include "plan/walk.h"

namespace vicinal::plan {

/// The work of a pass over edges: from values that are `given` in memory to the `roots`.
struct EdgeWork {
  const ir::Function& function;
  Walk walk;
  ir::Values roots;
  std::vector<bool> given;

  /// The values that the pass computes or reads.
  std::vector<bool> cone() const;
  int64_t cost() const;

  enum class Keep : uint8_t { InCache, InMemory };
  /// Picks the values among those `computed_earlier` that save more than they cost to keep, and makes them
  /// given. A wide one is kept only in memory, and only if it comes from a product or from wide rows for
  /// each edge, so that memory never comes to grow with edges times width where it did not already.
  ir::Values keep_costly(const std::vector<bool>& computed_earlier, Keep where);
};

}  // namespace vicinal::plan
