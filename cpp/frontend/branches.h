// Run-time control flow. Every route is traced, and where routes meet, their values are selected between.
#pragma once

#include <vector>

#include "frontend/context.h"

namespace vicinal::frontend {

/// The variables at the end of one route.
struct Outcome {
  Route route;
  Variables variables;
};

/// Continues from all of these routes, which exclude each other. A variable that differs between them in
/// more than its numbers becomes unusable.
Variables join(Context& context, const std::vector<Outcome>& outcomes);

}  // namespace vicinal::frontend
