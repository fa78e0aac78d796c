// Object code, linked into this process by LLVM ORC.
#pragma once

#include <string>

namespace llvm::orc {
class JITDylib;
}

namespace vicinal::cpu {

/// Unloads the code when it is destroyed.
class LoadedCode {
 public:
  explicit LoadedCode(const std::string& object);
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode();

  void* address_of(const std::string& name) const;

 private:
  llvm::orc::JITDylib& library_;
};

}  // namespace vicinal::cpu
