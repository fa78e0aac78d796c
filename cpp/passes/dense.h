// Moves products with shared matrices from the edges to the vertices, of which there are fewer.
// Both passes run before differentiation, so the gradients follow.
#pragma once

#include "ir/function.h"

namespace vicinal::passes {

/// Σ s (a W) becomes (Σ s a) W, unless a depends on one endpoint and W makes it no wider.
ir::Function multiply_after_sums(const ir::Function& function);

/// x[u] W becomes (x W)[u]. Concatenations, sums and scalings are taken apart to get there.
///
/// So are differences of wide rows, though a W - b W cancels badly when a and b are large and close. Both are
/// first moved by the same amount: in each column, the value nearest zero within the range of the finite
/// ones. That never makes an element larger, so one outlier cannot spoil the others. Narrow rows, such as
/// coordinates, are left alone.
///
/// A bias or a score that follows goes to the vertices too, so that its gradient is summed there.
ir::Function multiply_at_endpoints(const ir::Function& function);

}  // namespace vicinal::passes
