#include "server/server.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/strings.h"
#include "server/web/page.h"

namespace samovar::server {
namespace {

constexpr size_t kRequestsOfTenantBeyondLimit = 16;

std::array<std::string_view, 2> keys_in(const Exchange& exchange) {
  std::string_view bearer = exchange.header("Authorization").value_or("");
  if (lower_cased(bearer).starts_with("bearer ")) bearer = trimmed(bearer.substr(bearer.find(' ')));
  return {bearer, exchange.header("X-Api-Key").value_or("")};
}

std::optional<Caller> find_caller(const ApiKeys& keys, const Exchange& exchange) {
  for (const std::string_view key : keys_in(exchange)) {
    if (std::optional<Caller> caller = keys.find(key)) return caller;
  }
  return {};
}

const Route& route_for_method(const std::vector<const Route*>& routes, Exchange& exchange) {
  if (routes.empty()) throw HttpError(404, fmt::format("There is no such route. There are: {}.", route_list()));
  std::string methods;
  for (const Route* route : routes) {
    if (route->method == (exchange.method() == "HEAD" ? "GET" : exchange.method())) return *route;
    append_with_separator(methods, ", ", route->method == "GET" ? "GET, HEAD" : route->method);
  }
  exchange.add_header("Allow", methods);
  throw HttpError(405, fmt::format("This route takes {}.", methods));
}

// A connection holds a thread's stack and its headers before its tenant is known, so no budget can count them. They
// take up to about 110 KiB. This limit keeps the total below a tenth of --memory, with the default --request-memory.
HttpLimits limits_within_memory(const ServerOptions& options) {
  constexpr size_t kMemoryForConnection = kMiB / 3;
  HttpLimits limits = options.limits;
  if (const size_t most = options.request_memory / kMemoryForConnection; most < limits.connections) {
    log_info("The memory for requests allows only {} connections. Raise --request-memory for more.", most);
    limits.connections = most;
  }
  return limits;
}

}  // namespace

Server::Server(Listener listener, ServerOptions options, const ApiKeys& keys, Storage& storage)
    : options_(std::move(options)),
      keys_(keys),
      storage_(storage),
      budgets_(options_.request_memory),
      http_(std::move(listener), limits_within_memory(options_), *this) {}

// Lets in tenants that have few requests, or else one tenant could hold all connections and lock the others out.
bool Server::admits_beyond_limit(Exchange& exchange) {
  if (!keys_.has_several_tenants()) return false;
  if (exchange.path().ends_with("/health")) return true;
  const std::optional<Caller> caller = find_caller(keys_, exchange);
  return caller && budgets_.bodies->count_reservations(caller->tenant) < kRequestsOfTenantBeyondLimit;
}

Caller Server::identify(Exchange& exchange, std::string_view route) {
  if (!keys_.are_required()) return {};
  if (std::optional<Caller> caller = find_caller(keys_, exchange)) return std::move(*caller);
  const bool has_key = std::ranges::any_of(keys_in(exchange), [](std::string_view key) { return !key.empty(); });
  storage_.audit().record("failed authentication",
                          {{"route", std::string(route)}, {"reason", has_key ? "unknown key" : "no key"}});
  exchange.add_header("WWW-Authenticate", "Bearer");
  throw HttpError(401, "Invalid API key. Send a valid one as 'Authorization: Bearer KEY' or as 'x-api-key: KEY'.");
}

void Server::audit_at_end(Exchange& exchange, std::string_view route, const Caller& caller,
                          std::shared_ptr<const AuditRecord> audit_record) {
  if (!storage_.audit().is_enabled()) return;
  exchange.before_end([this, route, caller, audit_record = std::move(audit_record)](int status) {
    std::vector<AuditLog::Field> fields{{"route", std::string(route)},
                                        {"key", caller.name},
                                        {"tenant", caller.on_disk.name},
                                        {"status", static_cast<uint64_t>(audit_record->stream_error.value_or(status))}};
    if (!audit_record->model.empty()) fields.push_back({"model", audit_record->model});
    if (!audit_record->action.empty()) fields.push_back({"action", audit_record->action});
    if (const std::optional<Usage>& usage = audit_record->usage) {
      fields.insert(fields.end(), {{"prompt_tokens", usage->prompt_tokens},
                                   {"cached_tokens", usage->cached_tokens},
                                   {"disk_tokens", usage->restored_tokens},
                                   {"generated_tokens", usage->generated_tokens}});
    }
    storage_.audit().record("request", fields);
  });
}

void Server::handle(Exchange& exchange) {
  options_.browsers.check(exchange);
  if (exchange.method() == "OPTIONS") return answer_preflight(exchange);
  if (!options_.prefix.empty() && !exchange.strip_prefix(options_.prefix))
    throw HttpError(404, fmt::format("This server's routes begin with {}.", options_.prefix));
  // The page's URLs are relative, so they need the trailing slash.
  if (options_.serves_page && !options_.prefix.empty() && exchange.path().empty()) {
    exchange.add_header("Location", "." + options_.prefix.substr(options_.prefix.rfind('/')) + "/");
    return exchange.respond(308, "text/plain", "");
  }
  if (options_.serves_page && answer_with_page(exchange)) return;

  // The path is text from the client, so the logs get the route's name instead.
  const std::vector<const Route*> routes = routes_of(exchange.path());
  const std::string_view name = routes.empty() ? "unknown" : routes.front()->path;
  const bool is_public = name == "/health";
  const Caller caller = is_public ? Caller{} : identify(exchange, name);
  const auto audit_record = std::make_shared<AuditRecord>();
  if (!is_public) audit_at_end(exchange, name, caller, audit_record);
  RequestMemory memory(budgets_, caller.tenant, keys_.has_several_tenants(), exchange);
  if (!is_public) memory.read_body();
  const Route& route = route_for_method(routes, exchange);
  if (route.changes_server && keys_.are_required() && !caller.is_operator) {
    throw HttpError(403,
                    "This route changes the server, so it needs an operator's key: one from --operator-key, or one "
                    "that the key file marks as 'operator'.");
  }
  if (pool_ == nullptr) throw HttpError(503, "Loading model");
  route.answer(
      {route, exchange, caller, memory, *audit_record, options_, *pool_, storage_, refused_media_, histories_});
}

void Server::refuse(Exchange& exchange, const HttpError& error) {
  const std::vector<const Route*> routes = routes_of(exchange.path());
  const std::string_view path = routes.empty() ? "An unknown route" : routes.front()->path;
  log_line(path == "/health" ? LogLevel::debug : LogLevel::info,
           fmt::format("{}: refused with {}. {}", path, error.status(), reason_to_log(error)));
  const bool is_anthropic = path.starts_with("/messages") || exchange.header("anthropic-version");
  exchange.respond(error.status(), kJsonType, write_json(is_anthropic ? anthropic_error(error) : openai_error(error)));
}

}  // namespace samovar::server
