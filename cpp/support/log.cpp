#include "support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>
#include <memory>

namespace vicinal::log {

void debug_line(std::string_view line) {
  // Kept out of spdlog's registry, which other libraries in the process may share.
  static spdlog::logger logger = [] {
    spdlog::logger made("vicinal", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    const char* level = std::getenv("VICINAL_LOG");
    made.set_level(spdlog::level::from_str(level != nullptr ? level : "off"));
    return made;
  }();
  logger.debug(line);
}

}  // namespace vicinal::log
