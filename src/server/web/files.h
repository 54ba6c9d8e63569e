// The web page's files, embedded in the program. cmake/embed_page.cmake generates the definition of page_files().
#pragma once

#include <span>
#include <string_view>

namespace samovar::server {

struct PageFile {
  std::string_view path;  // as a request names it, such as /index.html
  std::string_view content;
};

std::span<const PageFile> page_files();

}  // namespace samovar::server
