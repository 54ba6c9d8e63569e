// Standard output, which holds results and nothing else.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace samovar::cli {

// Writes without buffering. Throws if that fails, as on a full disk.
void print(std::string_view text);

void print_json(const nlohmann::ordered_json& value);

// Printed as a Markdown table. Row 0 is the heading. The first column is aligned left, and the others right.
using Table = std::vector<std::vector<std::string>>;
void print_table(const Table& table);

bool output_is_terminal();

}  // namespace samovar::cli
