// Libraries that are opened at run time, so that the module imports where they are not installed.
#pragma once

#include <string>

namespace vicinal {

/// Stays open for the life of the process. Throws `std::runtime_error` with the loader's message.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& path);

  /// The C function `name`, which returns a status code, as a call.
  template <typename... Args>
  int call(const char* name, Args... args) const {
    return function<int(Args...)>(name)(args...);
  }

  template <typename Signature>
  Signature* function(const char* name) const {
    return reinterpret_cast<Signature*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  void* handle_;
};

}  // namespace vicinal
