// Python's comparison operators, which also apply to vertices, tuples and the caller's objects.
#pragma once

#include <string_view>

#include "frontend/context.h"

namespace vicinal::frontend {

/// `kind` is the operator's name in `ast`, such as "LtE" or "NotIn".
Value compare(Context& context, std::string_view kind, const Value& a, const Value& b);
/// `not value`.
Value negate(Context& context, const Value& value);

}  // namespace vicinal::frontend
