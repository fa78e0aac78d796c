#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

namespace vicinal::log {

/// Whether `VICINAL_LOG=debug`.
bool is_on();

/// Writes to standard error.
void debug_line(std::string_view line);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  if (is_on()) debug_line(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace vicinal::log
