// The server's settings, which `samovar serve` fills in from its flags.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "server/browser_guard.h"
#include "server/http/connection.h"
#include "server/picture_urls.h"

namespace samovar::server {

struct ServerOptions {
  HttpLimits limits;
  size_t request_memory = 0;  // for all requests together
  BrowserGuard browsers;
  PictureUrls picture_urls;
  std::string prefix;  // of every path, as in "/llm": empty, or with a leading slash and no trailing one
  bool serves_page = true;
  bool serves_slots = true;
  bool shares_cache_text = false;  // whether /cache shows a tenant's cached text to all its callers
  bool serves_metrics = true;
  std::optional<std::filesystem::path> slot_folder;
  bool only_slots_use_disk = false;
  std::chrono::milliseconds heartbeat_interval = std::chrono::seconds(10);  // of a stream, until a heartbeat
};

}  // namespace samovar::server
