// The environment variables that Hugging Face's tools and llama.cpp read, with the same meanings. An empty variable
// counts as unset.
#pragma once

#include <chrono>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <vector>

namespace samovar::hub {

// The value of the first of these variables that is set, or an empty string.
std::string first_variable(std::initializer_list<const char*> names);

// The Hugging Face cache, as an absolute path. It may not exist yet.
std::filesystem::path cache_folder();

// Where llama.cpp and LM Studio keep their downloads, as absolute paths. They may not exist.
std::filesystem::path llama_cpp_folder();
std::vector<std::filesystem::path> lm_studio_folders();

// The hub's URL, without a trailing slash.
std::string endpoint();

// Empty if there is none.
std::string access_token();

bool is_offline();

// How long a connection may deliver no data before it is dropped.
std::chrono::seconds stall_limit();

}  // namespace samovar::hub
