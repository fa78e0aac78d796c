// Sums of products over labelled axes, which is what every matrix product and `einsum` is.
#pragma once

#include <vector>

#include "frontend/context.h"

namespace vicinal::frontend {

/// A tensor with a label for each axis. Axes with one label run together, and those of length one broadcast.
struct Factor {
  Expr x;
  Ints labels;
};

/// The labels of `count` axes that line up from the right. They are negative, so no letter is one.
Ints broadcast_labels(int64_t count);
/// The product of the factors, summed over every label that is not in `result`.
Expr contract(Context& context, std::vector<Factor> factors, const Ints& result);

}  // namespace vicinal::frontend
