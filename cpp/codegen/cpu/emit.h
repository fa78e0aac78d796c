// Spells vectorised loop IR in LLVM IR. It makes no decisions about loops, vectors or memory.
#pragma once

#include <llvm/IR/Module.h>

#include <string>

#include "codegen/cpu/target.h"
#include "ir/function.h"

namespace vicinal::cpu {

/// Adds `void name(void* const* arrays, const int64_t* parameters, void (*barrier)(int64_t members))`.
void emit_kernel(llvm::Module& module, const std::string& name, const ir::Function& kernel,
                 const Target& target);

}  // namespace vicinal::cpu
