#include "cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/utf8.h"
#include "text/json.h"

namespace samovar::cli {

void print(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written < 0 && errno != EINTR) fail("Cannot write to standard output: {}.", std::strerror(errno));
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void print_json(const nlohmann::ordered_json& value) {
  print(value.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n");
}

void print_table(const Table& table) {
  std::vector<size_t> widths(table.front().size(), 3);
  for (const auto& row : table) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], character_count(row[i]));
  }
  std::string text;
  for (const auto& row : table) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - character_count(row[i]), ' ');
      text += "| " + (i == 0 ? row[i] + padding : padding + row[i]) + " ";
    }
    text += "|\n";
    if (&row != &table.front()) continue;
    for (size_t i = 0; i < row.size(); ++i) text += "| " + std::string(widths[i] - 1, '-') + (i == 0 ? "- " : ": ");
    text += "|\n";
  }
  print(text);
}

bool output_is_terminal() { return isatty(STDOUT_FILENO) != 0; }

}  // namespace samovar::cli
