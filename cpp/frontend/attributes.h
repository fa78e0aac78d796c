#pragma once

#include <optional>
#include <string>

#include "frontend/context.h"

namespace vicinal::frontend {

/// `owner.name`, or nothing where Python would raise `AttributeError`.
std::optional<Value> try_attribute(Context& context, const Value& owner, const std::string& name);
Value attribute(Context& context, const Value& owner, const std::string& name);

}  // namespace vicinal::frontend
