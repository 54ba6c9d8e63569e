#include "server/routes.h"

#include <array>

#include "base/strings.h"

namespace samovar::server {
namespace {

auto route_tables() { return std::array{inference_routes(), model_routes(), status_routes(), cache_routes()}; }

// `pattern` may end in a placeholder in capitals, which stands for the rest of the path.
bool matches_placeholder(std::string_view pattern, std::string_view path) {
  const size_t fixed = pattern.rfind('/') + 1;
  return std::isupper(pattern[fixed]) != 0 && path.starts_with(pattern.substr(0, fixed));
}

}  // namespace

Json RouteCall::parse_body() const {
  if (memory.body().empty()) return Json::object();  // without waiting for memory, which other requests may hold
  return memory.prepare([&](const HeapLimit& /*heap*/) { return memory.parsed_body(); });
}

void RouteCall::assign_to_caller(Request& params, const Service& service) const {
  params.owner.tenant = caller.tenant;
  if (!options.only_slots_use_disk) params.disk_lease = service.storage().lease_for(caller.on_disk);
}

ParsedRequest RouteCall::parse_generation(RequestParser parse, const Fields& body, const Service& service) const {
  return parse_request(parse, body, service.served(), options.picture_urls.reader(options.limits.body));
}

RequestHistory& RouteCall::history_of(const Service& service) const {
  return histories.of(service.served().defaults().name);
}

void RouteCall::respond_with(LazyJson lists, const Json& json) const {
  exchange.respond_in_pieces(200, kJsonType, [&](const TextSink& sink) { lists.write(json, sink); });
}

std::vector<const Route*> routes_of(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  // Without /v1, these two are llama-server's /completion and /embedding.
  if (path == "/completions" || path == "/embeddings") path.remove_suffix(1);
  if (path.starts_with("/v1/") || path == "/v2/rerank") path.remove_prefix(3);
  std::vector<const Route*> exact;
  std::vector<const Route*> with_placeholder;
  for (const std::span<const Route> table : route_tables()) {
    for (const Route& route : table) {
      if (route.path == path) exact.push_back(&route);
      if (matches_placeholder(route.path, path)) with_placeholder.push_back(&route);
    }
  }
  return exact.empty() ? with_placeholder : exact;
}

void require_enabled(bool is_on, std::string_view flag) {
  if (!is_on) throw HttpError(501, fmt::format("This route is turned off. Start the server with {}.", flag));
}

bool has_query_flag(const RouteCall& call, std::string_view name) {
  const std::string value = call.exchange.query(name).value_or("");
  return !value.empty() && value != "0" && value != "false";
}

std::string route_list() {
  std::string list;
  for (const std::span<const Route> table : route_tables()) {
    for (const Route& route : table)
      append_with_separator(list, ", ", fmt::format("{} /v1{}", route.method, route.path));
  }
  return list;
}

}  // namespace samovar::server
