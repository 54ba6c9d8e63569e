// The log, on standard error. Users' text never goes into it.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace samovar {

enum class LogLevel { debug, info, warning, error };

void set_log_level(LogLevel lowest);

// Writes exactly one line. Control characters, which a damaged file can bring into a message, are escaped.
void log_line(LogLevel level, std::string_view message);

template <class... Args>
void log_debug(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::warning, fmt::format(format, std::forward<Args>(args)...));
}

// `text` with each control character written as \xNN.
std::string escape_controls(std::string_view text);

}  // namespace samovar
