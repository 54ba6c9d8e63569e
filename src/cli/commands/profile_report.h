// A back end's profile, as `samovar bench --profile` shows it.
#pragma once

#include <string>

#include "cli/output.h"
#include "plan/profile.h"

namespace samovar::cli {

nlohmann::ordered_json describe_profile(const Profile& profile);
Table profile_table(const std::string& test, const Profile& profile, size_t token_count);

}  // namespace samovar::cli
