// Indexing by integers that are known only at run time. Each use also checks their range.
#pragma once

#include "frontend/operations.h"

namespace vicinal::frontend {

/// What an index below zero does.
enum class Negatives : uint8_t { Wrap, Raise };

/// A tensor or number of integers, as i64.
Expr to_index(Context& context, const Value& value);
/// The rows of a caller's tensor that `index` names, in the shape of `index`.
Expr look_up(Context& context, const HostTensor& tensor, Expr index, Negatives negatives);
/// `x` with `axis` replaced by the axes of `index`. This reads the whole of `x`.
Expr take_along(Context& context, Expr x, int64_t axis, Expr index, Negatives negatives);

}  // namespace vicinal::frontend
