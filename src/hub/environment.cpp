#include "hub/environment.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_file.h"

namespace samovar::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kDefaultStallSeconds = 30;

fs::path home_folder() {
  if (const std::string home = first_variable({"HOME"}); !home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  if (user == nullptr) fail("There is no home folder for the model cache. Set HF_HOME to a folder.");
  return user->pw_dir;
}

// Service files and containers set variables without a shell, so a leading ~ may not have been expanded.
fs::path path_in(std::initializer_list<const char*> names) {
  const std::string value = first_variable(names);
  if (value == "~" || value.starts_with("~/")) return home_folder().string() + value.substr(1);
  return value;
}

fs::path user_caches() {
  const fs::path caches = path_in({"XDG_CACHE_HOME"});
  return caches.empty() ? home_folder() / ".cache" : caches;
}

fs::path hugging_face_home() {
  if (fs::path home = path_in({"HF_HOME"}); !home.empty()) return home;
  return user_caches() / "huggingface";
}

std::string stored_token() {
  fs::path path = path_in({"HF_TOKEN_PATH"});
  if (path.empty()) path = hugging_face_home() / "token";
  std::error_code ignored;
  return fs::exists(path, ignored) ? read_text_file(path) : std::string();
}

}  // namespace

std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

fs::path cache_folder() {
  const fs::path folder = path_in({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return fs::absolute(folder.empty() ? hugging_face_home() / "hub" : folder);
}

fs::path llama_cpp_folder() {
  const fs::path folder = path_in({"LLAMA_CACHE"});
  return fs::absolute(folder.empty() ? user_caches() / "llama.cpp" : folder);
}

std::vector<fs::path> lm_studio_folders() {
  const fs::path home = fs::absolute(home_folder());
  return {home / ".lmstudio/models", home / ".cache/lm-studio/models"};
}

std::string endpoint() {
  std::string url = first_variable({"HF_ENDPOINT"});
  if (url.empty()) return "https://huggingface.co";
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    fail("HF_ENDPOINT must start with https:// or http://.");
  }
  while (url.ends_with('/')) url.pop_back();
  return url;
}

std::string access_token() {
  std::string token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) token = stored_token();
  token = std::string(trimmed(token));
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    fail("The Hugging Face token has a space or a stray character in it. Correct HF_TOKEN or the token file.");
  }
  return token;
}

bool is_offline() {
  const std::string value = first_variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  return std::ranges::any_of(std::initializer_list<const char*>{"1", "on", "yes", "true"},
                             [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

std::chrono::seconds stall_limit() {
  const std::string value = first_variable({"HF_HUB_DOWNLOAD_TIMEOUT"});
  if (value.empty()) return std::chrono::seconds(kDefaultStallSeconds);
  int seconds = 0;
  const char* end = value.data() + value.size();
  if (std::from_chars(value.data(), end, seconds).ptr != end || seconds <= 0) {
    fail("HF_HUB_DOWNLOAD_TIMEOUT is '{}'. Set it to a whole number of seconds, 1 or more.", value);
  }
  return std::chrono::seconds(seconds);
}

}  // namespace samovar::hub
