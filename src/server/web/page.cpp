#include "server/web/page.h"

#include <algorithm>

#include "server/web/files.h"

namespace samovar::server {
namespace {

// The page shows untrusted text from models and files. With this policy, even text that a bug turned into markup could
// not run a script or contact another host. With no Trusted Types policy, the browser refuses to parse strings as HTML.
constexpr std::string_view kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types "
    "'none'";

std::string_view content_type_of(std::string_view path) {
  if (path.ends_with(".html")) return "text/html; charset=utf-8";
  if (path.ends_with(".css")) return "text/css; charset=utf-8";
  if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
  return path.ends_with(".svg") ? "image/svg+xml" : "text/plain; charset=utf-8";
}

}  // namespace

// Like every response, these forbid caching and MIME sniffing, so a browser cannot mix two releases' modules.
bool answer_with_page(Exchange& exchange) {
  if (exchange.method() != "GET" && exchange.method() != "HEAD") return false;
  const std::string_view path = exchange.path() == "/" ? "/index.html" : exchange.path();
  const std::span<const PageFile> files = page_files();
  const auto file = std::ranges::find(files, path, &PageFile::path);
  if (file == files.end()) return false;
  exchange.add_header("Content-Security-Policy", kContentSecurityPolicy);
  exchange.add_header("Cross-Origin-Opener-Policy", "same-origin");
  exchange.add_header("Cross-Origin-Resource-Policy", "same-origin");
  exchange.add_header("Referrer-Policy", "same-origin");
  exchange.add_header("X-Frame-Options", "DENY");
  exchange.respond(200, content_type_of(path), file->content);
  return true;
}

}  // namespace samovar::server
