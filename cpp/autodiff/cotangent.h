// A cotangent, and where it exists at all.
//
// Python computes no gradient for a value that nothing uses. Here every value has a row at every point, and
// zero times that row's derivative may be NaN: for a root that the branch taken ignores, or for a vertex that
// no edge reads. So a cotangent carries the condition under which its value was used, and is zeroed outside
// it before it joins another or leaves its domain.
#pragma once

#include "ir/builder.h"

namespace vicinal::autodiff {

struct Cotangent {
  ir::Expr value{};
  /// A scalar at each point; nothing for everywhere.
  ir::Expr reach{};
  /// Whether `value` is known to be zero beyond its reach.
  bool is_clean = true;

  ir::Expr cleaned() const { return reach && !is_clean ? guard(reach, value) : value; }
};

/// Either may have no value.
Cotangent operator+(const Cotangent& a, const Cotangent& b);

/// What the cotangent of `y` adds to that of `y`'s argument `index`.
Cotangent propagate(ir::Expr y, size_t index, const Cotangent& cotangent);

}  // namespace vicinal::autodiff
