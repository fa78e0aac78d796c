#include "codegen/cpu/jit.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include <atomic>

#include "codegen/cpu/machine.h"

namespace vicinal::cpu {
namespace {

llvm::orc::LLJIT& jit() {
  // Never destroyed: Python may drop its last kernels after static destructors have run.
  static llvm::orc::LLJIT* const instance = [] {
    initialize_llvm();
    llvm::orc::LLJITBuilder builder;
    // Kernels have no initialisers and never unwind, so they need neither a platform nor linker plug-ins.
    builder.setPlatformSetUp(llvm::orc::setUpInactivePlatform);
    builder.setObjectLinkingLayerCreator([](llvm::orc::ExecutionSession& session, auto&&...) {
      return std::make_unique<llvm::orc::ObjectLinkingLayer>(session);
    });
    return checked(builder.create()).release();
  }();
  return *instance;
}

std::string next_name() {
  static std::atomic<uint64_t> count;
  return std::to_string(count++);
}

}  // namespace

LoadedCode::LoadedCode(const std::string& object) : library_(checked(jit().createJITDylib(next_name()))) {
  checked(jit().addObjectFile(library_, llvm::MemoryBuffer::getMemBufferCopy(object)));
}

LoadedCode::~LoadedCode() { llvm::consumeError(jit().getExecutionSession().removeJITDylib(library_)); }

void* LoadedCode::address_of(const std::string& name) const {
  return checked(jit().lookup(library_, name)).toPtr<void*>();
}

}  // namespace vicinal::cpu
