#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <array>

namespace samovar {
namespace {

spdlog::logger& logger() {
  static const std::shared_ptr<spdlog::logger> instance = [] {
    // Outside spdlog's registry, which a program that has the library may use for itself.
    auto made = std::make_shared<spdlog::logger>("samovar", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made->set_pattern("%^%l%$: %v");
    return made;
  }();
  return *instance;
}

spdlog::level::level_enum spdlog_level(LogLevel level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(static_cast<size_t>(level));
}

}  // namespace

void set_log_level(LogLevel lowest) { logger().set_level(spdlog_level(lowest)); }

void log_line(LogLevel level, std::string_view message) {
  const std::string line = escape_controls(message);
  logger().log(spdlog_level(level), spdlog::string_view_t(line));
}

std::string escape_controls(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    escaped += byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02X}", byte) : std::string(1, c);
  }
  return escaped;
}

}  // namespace samovar
