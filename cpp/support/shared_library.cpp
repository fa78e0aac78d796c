#include "support/shared_library.h"

#include <dlfcn.h>

#include <stdexcept>

namespace vicinal {
namespace {

void* found(void* address) {
  if (address == nullptr) throw std::runtime_error(dlerror());
  return address;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& path) : handle_(found(dlopen(path.c_str(), RTLD_NOW))) {}

void* SharedLibrary::symbol(const char* name) const { return found(dlsym(handle_, name)); }

}  // namespace vicinal
