#include "server/server.h"

#include <algorithm>

#include "base/log.h"
#include "base/overloaded.h"
#include "base/strings.h"
#include "server/api/queries.h"
#include "server/delivery.h"

namespace samovar::server {
namespace {

using Description = Json (*)(const ServedModel&);
using Query = Json (*)(const Fields&, const ServedModel&);
enum class Status { health, slots, metrics };

struct Route {
  std::string_view path;
  std::variant<Status, Description, Query, Translator, PoolingTranslator>
      answer;  // the first two take GET, and the others POST

  bool takes_body() const { return answer.index() >= 2; }
};

// Each is also served under /v1.
const std::vector<Route>& routes() {
  static const std::vector<Route> kRoutes{
      {"/chat/completions", translate_chat_completion},
      {"/completions", translate_completion},
      {"/responses", translate_response},
      {"/embeddings", translate_embeddings},
      {"/rerank", translate_rerank},
      {"/models", list_models},
      {"/models/NAME", describe_model},
      {"/messages", translate_message},
      {"/messages/count_tokens", count_message_tokens},
      {"/completion", translate_llama_completion},
      {"/embedding", translate_llama_embedding},
      {"/reranking", translate_rerank},
      {"/infill", translate_infill},
      {"/tokenize", tokenize},
      {"/detokenize", detokenize},
      {"/apply-template", apply_template},
      {"/props", describe_properties},
      {"/health", Status::health},
      {"/slots", Status::slots},
      {"/metrics", Status::metrics},
  };
  return kRoutes;
}

std::string route_list() {
  std::string list;
  for (const Route& route : routes()) append_apart(list, ", ", fmt::format("/v1{}", route.path));
  return list;
}

const Route* route_of(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  if (path == "/completions" || path == "/embeddings") path.remove_suffix(1);  // without /v1, llama-server's own
  if (path.starts_with("/v1/")) path.remove_prefix(3);
  if (path.starts_with("/models/")) path = "/models/NAME";
  const auto route = std::ranges::find(routes(), path, &Route::path);
  return route == routes().end() ? nullptr : &*route;
}

}  // namespace

Server::Server(Listener listener, ServerOptions options, const ApiKeys& keys)
    : options_(std::move(options)), keys_(keys), http_(std::move(listener), options_.limits, *this) {}

void Server::start(const ServedModel& model, Engine engine) {
  model_ = &model;
  engine_ =
      std::make_unique<EngineThread>(std::move(engine), model.model().options().parallel + options_.longest_queue);
  is_ready_ = true;
}

Caller Server::identify(Exchange& exchange) const {
  if (!keys_.are_required()) return {};
  std::string_view bearer = exchange.header("Authorization").value_or("");
  if (lower_cased(bearer).starts_with("bearer ")) bearer = trimmed(bearer.substr(bearer.find(' ')));
  for (const std::string_view key : {bearer, exchange.header("X-Api-Key").value_or("")}) {
    if (std::optional<Caller> caller = keys_.find(key)) return std::move(*caller);
  }
  exchange.add_header("WWW-Authenticate", "Bearer");
  throw HttpError(401, "Invalid API key. Send a valid one as 'Authorization: Bearer KEY' or as 'x-api-key: KEY'.");
}

void Server::handle(Exchange& exchange) {
  options_.browsers.check(exchange);
  if (exchange.method() == "OPTIONS") return answer_preflight(exchange);
  const Route* route = route_of(exchange.path());
  const bool is_public = route != nullptr && route->path == "/health";
  const Caller caller = is_public ? Caller{} : identify(exchange);
  const std::string body = is_public ? "" : exchange.read_body();
  if (route == nullptr) throw HttpError(404, fmt::format("There is no such route. There are: {}.", route_list()));
  if ((route->path == "/slots" && !options_.serves_slots) || (route->path == "/metrics" && !options_.serves_metrics))
    throw HttpError(404, fmt::format("This route is turned off. Start the server with --{}.", route->path.substr(1)));
  if (route->takes_body() ? exchange.method() != "POST" : exchange.method() != "GET" && exchange.method() != "HEAD") {
    exchange.add_header("Allow", route->takes_body() ? "POST" : "GET, HEAD");
    throw HttpError(405, fmt::format("This route takes {}.", route->takes_body() ? "POST" : "GET"));
  }
  if (!is_ready_) throw HttpError(503, "Loading model");

  const ServedModel& model = *model_;
  const auto respond = [&](const Json& json) { exchange.respond(200, kJsonType, write_json(json)); };
  const auto read = [&](auto reader) {
    const Json json = parse_json(body, "The request's body");
    const Fields request(json, "");
    auto result = reader(request, model);
    request.report_unread();
    return result;
  };
  const auto report = [&](Status status) {
    if (status == Status::metrics)
      return exchange.respond(200, "text/plain; version=0.0.4", write_metrics(engine_->status()));
    respond(status == Status::slots ? list_slots(model, *engine_, caller.tenant) : Json{{"status", "ok"}});
  };
  const auto deliver = [&](auto translate) {
    auto translation = read(translate);
    translation.order.request.owner.tenant = caller.tenant;
    const std::string label = fmt::format("{}{}", route->path, caller.name.empty() ? "" : " for " + caller.name);
    Delivery{exchange, model, *engine_, options_.longest_silence, label}.deliver(translation);
  };
  const auto generate = [&](Translator translate) {
    if (const std::optional<Pooling> pooling = model.model().pooling()) {
      fail("This server generates no text. Its model serves /v1/{}.",
           pooling == Pooling::rank ? "rerank" : "embeddings");
    }
    deliver(translate);
  };
  std::visit(Overloaded{report, [&](Description describe) { respond(describe(model)); },
                        [&](Query query) { respond(read(query)); }, generate,
                        [&](PoolingTranslator translate) { deliver(translate); }},
             route->answer);
}

// An error's text may quote the request, so only the client gets it.
void Server::refuse(Exchange& exchange, const HttpError& error) {
  const Route* route = route_of(exchange.path());
  const std::string_view path = route != nullptr ? route->path : "An unknown route";
  const auto* too_long = dynamic_cast<const PromptTooLong*>(&error);
  log_line(path == "/health" ? LogLevel::debug : LogLevel::info,
           fmt::format("{}: refused with {}. {}", path, error.status(),
                       too_long != nullptr || error.status() == 503 ? error.what() : ""));
  const bool is_anthropic = path.starts_with("/messages") || exchange.header("anthropic-version");
  exchange.respond(error.status(), kJsonType, write_json(is_anthropic ? anthropic_error(error) : openai_error(error)));
}

}  // namespace samovar::server
