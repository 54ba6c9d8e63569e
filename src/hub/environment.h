// The environment variables that Hugging Face's tools and llama.cpp read, with the same meanings. An empty one counts
// as unset.
#pragma once

#include <chrono>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <vector>

namespace samovar::hub {

// The value of the first that is set, or an empty string.
std::string first_variable(std::initializer_list<const char*> names);

// Absolute. It may not exist yet.
std::filesystem::path cache_folder();

// Where those programs keep their downloads. Absolute; they may not exist.
std::filesystem::path llama_cpp_folder();
std::vector<std::filesystem::path> lm_studio_folders();

// Without a slash at the end.
std::string endpoint();

// Empty if there is none.
std::string access_token();

bool is_offline();

// How long a connection may stay silent.
std::chrono::seconds stall_limit();

}  // namespace samovar::hub
