// The text form, one node to a line:
//
//     %2 = slice %1 {0, 4} : f32[4]@vertex
//     %3 = gather src %2 : f32[4]@edge
//     %4 = const {0.2} : f32[4]@edge
//     return %3, %4
#pragma once

#include <string>
#include <string_view>

#include "ir/function.h"

namespace vicinal::ir {

/// A node's line, without its name.
std::string to_string(const Node& node);
std::string to_string(const Function& function);

/// Reads what `to_string` writes; values may have any names, and `#` starts a comment.
/// Throws `std::invalid_argument`, with the line, unless each node obeys its type rule.
Function parse(std::string_view text);

}  // namespace vicinal::ir
