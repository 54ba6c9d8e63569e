#include "server/browser_guard.h"

#include <algorithm>

#include "api/http_error.h"
#include "base/strings.h"

namespace samovar::server {
namespace {

std::string_view without_port(std::string_view authority) {
  const size_t last = authority.find_last_not_of("0123456789");
  return last != std::string_view::npos && authority[last] == ':' ? authority.substr(0, last) : authority;
}

bool is_listed(const std::vector<std::string>& list, std::string_view name) {
  return std::ranges::any_of(list, [&](const std::string& entry) {
    return entry == "*" || lower_cased(entry) == name || lower_cased(entry) == std::string(name) + "/";
  });
}

}  // namespace

void BrowserGuard::check(Exchange& exchange) const {
  const std::string host = lower_cased(exchange.header("Host").value_or("localhost"));
  if (checks_host && !is_loopback_host(without_port(host)) && !is_listed(hosts, without_port(host)) &&
      !is_listed(hosts, host)) {
    throw HttpError(
        403, fmt::format("The Host header is not this machine's. To allow it, start the server with --allow-host {}.",
                         without_port(host)));
  }
  const std::optional<std::string_view> given = exchange.header("Origin");
  if (!given) return;
  const std::string origin = lower_cased(*given);
  const std::string_view authority =
      contains(origin, "://") ? std::string_view(origin).substr(origin.find("://") + 3) : "";
  if (authority == host && !host.empty()) return;
  if (!is_listed(origins, origin) && !(is_loopback_host(without_port(authority)) && is_listed(origins, "localhost"))) {
    throw HttpError(
        403,
        fmt::format(
            "Pages from another origin may not use this server. To allow this one, start it with --cors-origins {}.",
            origin));
  }
  exchange.add_header("Access-Control-Allow-Origin", *given);
  exchange.add_header("Access-Control-Expose-Headers",
                      "Retry-After, Samovar-Unknown-Fields, Samovar-Left-Out, Samovar-Loosened-Keywords, Samovar-Kept");
  exchange.add_header("Vary", "Origin");
  if (allows_credentials) exchange.add_header("Access-Control-Allow-Credentials", "true");
  if (exchange.method() != "OPTIONS") return;
  exchange.add_header("Access-Control-Allow-Methods", methods);
  // In Access-Control-Allow-Headers, * does not cover Authorization, so the requested headers are echoed.
  const std::string_view asked = exchange.header("Access-Control-Request-Headers").value_or("*");
  exchange.add_header("Access-Control-Allow-Headers", headers == "*" ? asked : std::string_view(headers));
}

void answer_preflight(Exchange& exchange) {
  exchange.add_header("Access-Control-Max-Age", "600");
  exchange.respond(200, "text/plain", "");
}

}  // namespace samovar::server
