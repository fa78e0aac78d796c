#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

namespace vicinal::log {

/// Writes to standard error when `VICINAL_LOG=debug`.
void debug_line(std::string_view line);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  debug_line(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace vicinal::log
