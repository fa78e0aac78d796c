// Users' mistakes and the compiler's own bugs are different types, so that neither is shown as the other.
#pragma once

#include <fmt/format.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace vicinal {

/// A kernel that cannot be compiled. The message is ready to show to its author.
class CompileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A broken invariant: a bug in Vicinal, whatever the input was.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

[[noreturn]] inline void internal_error(std::string_view what,
                                        std::source_location where = std::source_location::current()) {
  const std::string_view path = where.file_name();
  throw InternalError(
      fmt::format("bug in Vicinal ({}:{}): {}", path.substr(path.rfind('/') + 1), where.line(), what));
}

/// Checked in every build: an exception is better than a wrong kernel.
inline void ensure(bool condition, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!condition) internal_error(what, where);
}

}  // namespace vicinal
