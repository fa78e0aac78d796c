#pragma once

#include <llvm/Support/Error.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>

#include "codegen/cpu/target.h"
#include "support/error.h"

namespace vicinal::cpu {

/// The scheduler would undo the interleaving of vectors. This copy of LLVM is private, and so are its
/// options.
inline constexpr const char* kBackEndOption = "-enable-misched=false";

void initialize_llvm();

/// Not thread-safe, so each compilation makes its own.
std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target);

/// LLVM's errors abort the process if they are left unchecked.
inline void checked(llvm::Error error) {
  if (error) internal_error(llvm::toString(std::move(error)));
}

template <typename Result>
Result checked(llvm::Expected<Result> result) {
  checked(result.takeError());
  return std::forward<Result>(*result);
}

}  // namespace vicinal::cpu
