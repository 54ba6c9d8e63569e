#include "base/log.h"

#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <array>

#include "base/error.h"
#include "base/log_targets.h"

namespace samovar {
namespace {

constexpr const char* kLinePattern = "%^%l%$: %v";

spdlog::logger& logger() {
  static const std::shared_ptr<spdlog::logger> instance = [] {
    // Not entered in spdlog's global registry, which a program that embeds samovar may use itself.
    auto made = std::make_shared<spdlog::logger>("samovar", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made->set_pattern(kLinePattern);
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

void add_log_file(const std::filesystem::path& path) {
  try {
    logger().sinks().push_back(std::make_shared<spdlog::sinks::basic_file_sink_mt>(path.string()));
  } catch (const spdlog::spdlog_ex&) {
    fail("The log file {} cannot be written. Give --log-file another path.", path.string());
  }
  logger().sinks().back()->set_pattern(kLinePattern);
  logger().flush_on(spdlog::level::debug);
}

void add_log_timestamps() { logger().set_pattern(fmt::format("%Y-%m-%d %H:%M:%S.%e {}", kLinePattern)); }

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
