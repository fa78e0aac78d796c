// Vertices and edges: their attributes, and the rows that they pick.
#pragma once

#include <optional>
#include <string_view>

#include "frontend/context.h"

namespace vicinal::frontend {

std::optional<Value> handle_attribute(Context& context, const Handle& handle, std::string_view name);
/// The attributes that it does have, for messages.
std::string_view attributes_of(const Handle& handle);

Tensor id_of(Context& context, const Handle& handle);
void check_has_rows(const Context& context, const HostTensor& tensor);
Tensor row_of(Context& context, const HostTensor& tensor, const Handle& handle);

}  // namespace vicinal::frontend
