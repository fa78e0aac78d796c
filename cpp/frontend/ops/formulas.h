// Compositions that more than one family of operations uses.
#pragma once

#include <limits>

#include "frontend/operations.h"

namespace vicinal::frontend {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Constant exponents that are small or halves become products, quotients and roots.
Expr power(Expr base, double exponent);
/// `x`, but no less or no more than `bound`. Unlike `max` and `min`, these give `x` the whole gradient at a
/// tie.
Expr at_least(Expr x, Expr bound);
Expr at_most(Expr x, Expr bound);
/// `replacement` wherever `x` is `value`.
Expr replace(Expr x, double value, double replacement);

Expr floor(Expr x);
Expr ceil(Expr x);
Expr trunc(Expr x);
Expr detached(Expr x);
/// Booleans as integers, since the IR reduces numbers only.
Expr numeric(Expr x);

/// Each element's index along `axis`, as i64, in the shape and domain of `like`.
Expr positions(Expr like, int64_t axis);
/// Over several axes, which stay with length one.
Expr reduce_axes(Op op, Expr x, const Ints& axes);
Expr drop_axes(Expr x, const Ints& axes);
Expr unsqueeze(Expr x, int64_t axis);
/// The subtensor at `index`, without `axis`.
Expr pick(Expr x, int64_t axis, int64_t index);
/// The elements at a run-time `index` along `axis`, which stays with length one. `index` broadcasts to `x`.
Expr element_at(Expr x, int64_t axis, Expr index);
/// Parts of one rank, promoted to one dtype and domain, and joined.
Expr join_along(Context& context, const Tensors& parts, int64_t axis);

}  // namespace vicinal::frontend
