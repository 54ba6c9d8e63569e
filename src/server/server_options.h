#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "server/browser_guard.h"
#include "server/http/connection.h"

namespace samovar::server {

struct ServerOptions {
  HttpLimits limits;
  size_t request_memory = 0;  // for all requests together
  BrowserGuard browsers;
  std::string prefix;  // of every path: empty, or a slash and more, with no slash at its end
  bool serves_page = true;
  bool serves_slots = true;
  bool shares_cache_text = false;  // among the callers of a tenant
  bool serves_metrics = true;
  std::optional<std::filesystem::path> slot_folder;
  bool only_slots_use_disk = false;
  std::chrono::milliseconds longest_silence = std::chrono::seconds(10);  // of a stream
};

}  // namespace samovar::server
