// The routes that list, load and unload the models, and the choice of a model for a request.
#include "api/model_list.h"
#include "base/log.h"
#include "base/percent_encoding.h"
#include "server/routes.h"

namespace samovar::server {
namespace {

// How long /models/load and /models/unload wait before they respond. Clients follow a slower change by polling /models.
constexpr auto kLongestWaitForChange = std::chrono::seconds(5);

HttpError cannot_load(std::string_view cause) { return {500, fmt::format("The model cannot be loaded. {}", cause)}; }

std::optional<std::string> model_named_by(const RouteCall& call, const Fields* body) {
  if (body != nullptr && body->holds_text("model")) return body->text("model");
  return call.exchange.query("model");
}

std::optional<bool> read_query_bool(const RouteCall& call, std::string_view name) {
  const std::string value = call.exchange.query(name).value_or("");
  if (value.empty()) return {};
  if (value == "1" || value == "true") return true;
  if (value != "0" && value != "false") fail("'{}' must be true or false.", name);
  return false;
}

void require_operator(const RouteCall& call, std::string_view what) {
  if (!call.caller.may_change_server())
    throw HttpError(403, fmt::format("'{}' changes the server, so it needs an operator's key.", what));
}

bool may_load(const RouteCall& call) {
  const std::optional<bool> asked = read_query_bool(call, "autoload");
  if (asked == true && !call.pool.autoloads()) require_operator(call, "autoload");
  return asked.value_or(call.pool.autoloads());
}

ListDialect list_dialect_of(const RouteCall& call) {
  return call.exchange.header("anthropic-version") ? ListDialect::anthropic : ListDialect::openai;
}

void show_models(const RouteCall& call) {
  if (read_query_bool(call, "reload") == true) {
    require_operator(call, "reload");
    call.pool.reload_catalog();
  }
  const Exchange& exchange = call.exchange;
  const ListPage page{exchange.query("after_id"), exchange.query("before_id"), exchange.query("limit")};
  const Json list = list_models(call.pool.inspect_all(), page, list_dialect_of(call));
  call.respond(list);  // the leases have ended, so a slow reader keeps no model loaded
}

void show_model(const RouteCall& call) {
  constexpr std::string_view kBefore = "/models/";
  const std::string_view path = call.exchange.path();
  const std::string name = percent_decoded(path.substr(path.find(kBefore) + kBefore.size()));
  const Json model = describe_listed_model(call.pool.inspect(call.pool.find(name)), list_dialect_of(call));
  call.respond(model);
}

size_t model_to_change(const RouteCall& call) {
  const Json json = call.parse_body();
  const Fields body(json, "");
  const std::optional<std::string> name = body.text("model");
  body.note_unknown_fields();
  send_notices(body.notices(), call.exchange);
  const size_t index = call.pool.find_exactly(name ? name : call.exchange.query("model"));
  call.audit_record.model = call.pool.inspect(index).name;
  return index;
}

void report_change(const RouteCall& call, size_t index) {
  const ModelStatus status = call.pool.inspect(index).status;
  call.respond({{"success", true}, {"status", name_of(status)}});
}

void load_model(const RouteCall& call) {
  const size_t index = model_to_change(call);
  if (!call.pool.load(index, Clock::now() + kLongestWaitForChange))
    fail("{} is already running.", call.audit_record.model);
  if (const std::string failure = call.pool.inspect(index).failure; !failure.empty()) throw cannot_load(failure);
  report_change(call, index);
}

void unload_model(const RouteCall& call) {
  const size_t index = model_to_change(call);
  if (!call.pool.unload(index, Clock::now() + kLongestWaitForChange))
    fail("{} is not running.", call.audit_record.model);
  report_change(call, index);
}

constexpr Route kModelRoutes[] = {
    {"/models", "GET", show_models},
    {"/models/NAME", "GET", show_model},
    {.path = "/models/load", .method = "POST", .answer = load_model, .changes_server = true},
    {.path = "/models/unload", .method = "POST", .answer = unload_model, .changes_server = true},
};

}  // namespace

std::span<const Route> model_routes() { return kModelRoutes; }

std::string RouteCall::chosen_model_name(const Fields& body) const {
  return pool.inspect(pool.find(model_named_by(*this, &body), route.needs)).name;
}

ModelLease RouteCall::acquire_model(const Fields* body, const std::function<void(const WakeEvent&)>& wait) const {
  const HeapLimit none;  // the pool is shared, so its allocations do not count against this request
  const size_t index = pool.find(model_named_by(*this, body), route.needs);
  const bool loads = may_load(*this);
  const auto await_wakeup = [&](const WakeEvent& wakeup) {
    if (wait) return wait(wakeup);
    exchange.wait(wakeup);
  };
  ModelLease model;
  try {
    model = pool.acquire(index, caller.tenant, await_wakeup, loads);
  } catch (const HttpError&) {  // from the wait
    throw;
  } catch (const RequestError&) {
    throw;
  } catch (const Error& error) {
    log_line(LogLevel::error, error.what());
    throw cannot_load(error.what());
  }
  audit_record.model = Service::of(model).served().defaults().name;
  if (route.needs != Capability::any && route.needs != capability_of(model->model().pooling()))
    fail("{} has been replaced by a model that cannot serve this route. Name another.", audit_record.model);
  return model;
}

}  // namespace samovar::server
