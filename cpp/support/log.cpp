#include "support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>
#include <memory>

namespace vicinal::log {

namespace {

spdlog::logger& logger() {
  // Kept out of spdlog's registry, which other libraries in the process may share.
  static spdlog::logger instance = [] {
    spdlog::logger made("vicinal", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    const char* level = std::getenv("VICINAL_LOG");
    made.set_level(spdlog::level::from_str(level != nullptr ? level : "off"));
    return made;
  }();
  return instance;
}

}  // namespace

bool is_on() { return logger().should_log(spdlog::level::debug); }

void debug_line(std::string_view line) { logger().debug(line); }

}  // namespace vicinal::log
