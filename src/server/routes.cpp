#include "server/routes.h"

#include <algorithm>

#include "base/log.h"
#include "base/percent_encoding.h"
#include "base/strings.h"
#include "server/api/queries.h"
#include "server/slots.h"

namespace samovar::server {
namespace {

// Reads the body with `reader`, and gives `use` the result. The model stays loaded until then.
template <class Reader, class User>
void with_request(const Call& call, Reader reader, User use) {
  Json json = parse_json(call.body, "The request's body");
  const Fields request(json, "");
  const Lease model = call.acquire_model(&request);
  auto result = reader(request, model->served);
  request.report_unread();
  json = nullptr;
  use(*model, result);
}

template <Json (*kQuery)(const Fields&, const ServedModel&)>
void query(const Call& call) {
  with_request(call, kQuery, [&](LoadedModel& /*model*/, const Json& answer) { call.respond(answer); });
}

void generate_with(const Call& call, Translator translate) {
  const auto read = [&](const Fields& request, const ServedModel& served) {
    if (const std::optional<Pooling> pooling = served.model().pooling()) {
      fail("This model generates no text. It serves /v1/{}.", pooling == Pooling::rank ? "rerank" : "embeddings");
    }
    return translate(request, served);
  };
  with_request(call, read, [&](LoadedModel& model, Translation& translation) {
    Request& request = translation.order.request;
    request.owner.tenant = call.caller.tenant;
    if (!call.options.only_slots_use_disk) request.disk_pass = model.storage.pass_for(call.caller.on_disk);
    call.delivery_by(model).deliver(translation);
  });
}

template <Translator kTranslate>
void generate(const Call& call) {
  generate_with(call, kTranslate);
}

template <PoolingTranslator kTranslate>
void pool_inputs(const Call& call) {
  with_request(call, kTranslate, [&](LoadedModel& model, PoolingTranslation& translation) {
    translation.order.request.owner.tenant = call.caller.tenant;
    call.delivery_by(model).deliver(translation);
  });
}

void require_switch(bool is_on, std::string_view flag) {
  if (!is_on) throw HttpError(404, fmt::format("This route is turned off. Start the server with {}.", flag));
}

void show_models(const Call& call) { call.respond(list_models(call.pool)); }

void show_model(const Call& call) {
  constexpr std::string_view kBefore = "/models/";
  const std::string_view path = call.exchange.path();
  const std::string name = percent_decoded(path.substr(path.find(kBefore) + kBefore.size()));
  call.respond(describe_model(call.pool.glance(call.pool.find(name))));
}

void show_properties(const Call& call) { call.respond(describe_properties(call.acquire_model()->served)); }

void show_slots(const Call& call) {
  require_switch(call.options.serves_slots, "--slots");
  const Lease model = call.pool.glance(call.pool.find(call.exchange.query("model"))).lease;
  call.respond(model ? list_slots(model->served, *model->engine, call.caller.tenant) : Json::array());
}

void show_cache(const Call& call) {
  require_switch(call.options.serves_slots, "--slots");
  const size_t place = call.pool.find(call.exchange.query("model"));
  const Detail detail = call.exchange.query("brief").value_or("0") == "0" ? Detail::whole : Detail::brief;
  call.respond(describe_cache(call.pool.glance(place), call.storage, call.caller, detail));
}

void show_metrics(const Call& call) {
  require_switch(call.options.serves_metrics, "--metrics");
  call.exchange.respond(200, "text/plain; version=0.0.4", write_metrics(call.pool, call.storage));
}

// The server still answers requests, so the status stays 200.
void show_health(const Call& call) {
  if (!call.storage.audit().is_broken()) return call.respond({{"status", "ok"}});
  call.respond({{"status", "degraded"}, {"reason", "The audit log cannot be written, so the disk cache is not used."}});
}

// Each is also served under /v1.
constexpr Route kRoutes[] = {
    {"/chat/completions", "POST", generate<translate_chat_completion>},
    {"/completions", "POST", generate<translate_completion>},
    {"/responses", "POST", generate<translate_response>},
    {"/embeddings", "POST", pool_inputs<translate_embeddings>},
    {"/rerank", "POST", pool_inputs<translate_rerank>},
    {"/models", "GET", show_models},
    {"/models/NAME", "GET", show_model},
    {"/messages", "POST", generate<translate_message>},
    {"/messages/count_tokens", "POST", query<count_message_tokens>},
    {"/completion", "POST", generate<translate_llama_completion>},
    {"/embedding", "POST", pool_inputs<translate_llama_embedding>},
    {"/reranking", "POST", pool_inputs<translate_rerank>},
    {"/infill", "POST", generate<translate_infill>},
    {"/tokenize", "POST", query<tokenize>},
    {"/detokenize", "POST", query<detokenize>},
    {"/apply-template", "POST", query<apply_template>},
    {"/props", "GET", show_properties},
    {"/health", "GET", show_health},
    {"/slots", "GET", show_slots},
    {"/slots/ID", "POST", act_on_slot},
    {"/cache", "GET", show_cache},
    {"/metrics", "GET", show_metrics},
};

}  // namespace

Lease Call::acquire_model(const Fields* request) const {
  std::optional<std::string> name = exchange.query("model");
  if (request != nullptr && request->holds_text("model")) name = request->text("model");
  const size_t place = pool.find(name == "" ? std::nullopt : name);
  try {
    Lease model = pool.acquire(place, [&](const Bell& bell) { exchange.wait(bell, Clock::time_point::max()); });
    receipt.model = model->served.defaults().name;
    return model;
  } catch (const HttpError&) {
    throw;
  } catch (const Error& error) {
    log_line(LogLevel::error, error.what());
    throw HttpError(500, fmt::format("The model cannot be loaded. {}", error.what()));
  }
}

Delivery Call::delivery_by(LoadedModel& model) const {
  std::string label(route.path);
  if (pool.size() > 1) label += " of " + model.served.defaults().name;
  if (!caller.name.empty()) label += " for " + caller.name;
  const auto remember = [this, &model](const Order& order, const Reply& reply) {
    model.recollections.add_request(caller.tenant, reply.usage());
    if (options.slot_folder) model.recollections.set_slot(caller.tenant, order.slot, slot_text_of(order, reply));
  };
  return {exchange, model.served, *model.engine, options.longest_silence, std::move(label), receipt, remember};
}

const Route* route_of(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  if (path == "/completions" || path == "/embeddings") path.remove_suffix(1);  // without /v1, llama-server's own
  if (path.starts_with("/v1/")) path.remove_prefix(3);
  if (path.starts_with("/models/")) path = "/models/NAME";
  if (path.starts_with("/slots/")) path = "/slots/ID";
  const Route* route = std::ranges::find(kRoutes, path, &Route::path);
  return route == std::end(kRoutes) ? nullptr : route;
}

std::string route_list() {
  std::string list;
  for (const Route& route : kRoutes) append_apart(list, ", ", fmt::format("/v1{}", route.path));
  return list;
}

}  // namespace samovar::server
