#include "cli/commands/profile_report.h"

#include "text/json.h"

#include <fmt/core.h>

namespace samovar::cli {

nlohmann::ordered_json describe_profile(const Profile& profile) {
  auto ops = nlohmann::ordered_json::array();
  for (const OpTime& op : profile.ops) {
    ops.push_back({{"name", op.name},
                   {"seconds", op.seconds},
                   {"least_seconds", op.min_seconds},
                   {"bytes", op.bytes},
                   {"multiplications", op.multiplications}});
  }
  return {{"bytes_per_second", profile.bytes_per_second}, {"ops", ops}};
}

Table profile_table(const std::string& test, const Profile& profile, size_t token_count) {
  OpTime all{"all"};
  for (const OpTime& op : profile.ops) {
    all = {all.name, all.seconds + op.seconds, all.bytes + op.bytes, all.multiplications + op.multiplications,
           all.min_seconds + op.min_seconds};
  }
  Table table{{test, "ms a token", "at least", "of the ceiling",
               fmt::format("GB/s of {:.1f}", profile.bytes_per_second / 1e9), "GMAC/s"}};
  const bool has_ceilings = profile.bytes_per_second > 0;
  const auto add_row = [&](const OpTime& op) {
    const auto ms_per_token = [&](double seconds) {
      return fmt::format("{:.{}f}", 1000 * seconds / static_cast<double>(token_count), has_ceilings ? 3 : 4);
    };
    table.push_back({op.name, ms_per_token(op.seconds), ms_per_token(op.min_seconds),
                     fmt::format("{:.0f}%", 100 * op.min_seconds / op.seconds),
                     fmt::format("{:.1f}", op.bytes / op.seconds / 1e9),
                     fmt::format("{:.0f}", op.multiplications / op.seconds / 1e9)});
    if (op.bytes == 0) std::fill(table.back().begin() + 2, table.back().end(), "");
  };
  std::ranges::for_each(profile.ops, add_row);
  add_row(all);
  for (std::vector<std::string>& row : table) row.resize(has_ceilings ? row.size() : 2);
  return table;
}

}  // namespace samovar::cli
