// Spells the loop IR's types, constants and elementwise operations in CUDA C++.
#pragma once

#include <string>
#include <vector>

#include "ir/function.h"

namespace vicinal::cuda {

/// A scalar, or a `Vector` of them.
std::string spell_type(const ir::Type& type);

std::string spell_constant(const ir::Node& constant);

/// `args` are names or literals.
std::string spell_arithmetic(const ir::Function& kernel, const ir::Node& node,
                             const std::vector<std::string>& args);

}  // namespace vicinal::cuda
