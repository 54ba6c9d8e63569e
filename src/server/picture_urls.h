// The URLs from which the server takes a client's picture. By default there are none, since a client could otherwise
// read the server's files and reach into its network.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "api/picture_parts.h"

namespace samovar::server {

struct PictureUrls {
  // Returns the file at an http(s) URL. Throws if its host is not allowed, or a limit is exceeded.
  using Download =
      std::function<std::string(const std::string& url, size_t max_bytes, std::chrono::milliseconds max_time)>;

  std::optional<std::filesystem::path> folder;  // of --media-path; absolute
  Download download;                            // may be empty

  // A reader for one request, whose downloads share a time limit. This must outlive it.
  UrlReader reader(size_t max_file_bytes) const;
};

}  // namespace samovar::server
