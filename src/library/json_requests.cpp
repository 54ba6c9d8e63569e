#include "library/json_requests.h"

#include <algorithm>

#include "api/dialects.h"
#include "api/embeddings.h"
#include "base/log.h"
#include "library/arguments.h"
#include "library/callbacks.h"
#include "library/scoped_c_locale.h"
#include "runtime/pool/model_catalog.h"

namespace samovar::library {
namespace {

// One call of samovar_request().
class JsonCall {
 public:
  JsonCall(samovar_model& model, const samovar_request_options& options)
      : model_(model), options_(options), callbacks_(options.user_data, options.cancellation) {}

  template <RequestParser kParse>
  void generate(const Fields& body) {
    Service& service = model_.service;
    ParsedRequest parsed;
    PreparedJob prepared = errors_as_bad_argument([&] {
      const ScopedCLocale locale;
      parsed = parse_request(kParse, body, service.served());
      model_.refused_media.check({}, parsed.new_media, model_.model());
      parsed.request.params.needs_short_steps = options_.cancellation != nullptr;
      return service.prepare(parsed.request);
    });
    parsed.notices.add(prepared.adjustments);
    send_notices(parsed.notices);

    ReplyWriter& writer = *parsed.writer;
    writer.set_framing(Framing::json_lines);
    Stream stream = service.submit(parsed.request, std::move(prepared));
    if (writer.streams()) writer.begin(stream.reply());
    send_events(writer);
    stream.read(
        [&](const Delta& delta) {
          writer.add(delta, stream.reply());
          send_events(writer);
        },
        [this] { return callbacks_.is_cancelled(); });
    if (callbacks_.is_cancelled()) return;

    const Json response = writer.end(stream.reply());
    if (writer.streams()) return send_events(writer);
    send_whole([&](const TextSink& sink) { writer.write(response, sink); });
  }

  template <EmbeddingParser kParse>
  void embed(const Fields& body) {
    const ParsedEmbeddingRequest parsed = errors_as_bad_argument([&] {
      const ScopedCLocale locale;
      return kParse(body, model_.service.served());
    });
    body.note_unknown_fields();
    send_notices(body.notices());
    Embeddings embeddings;
    try {
      model_.service.embed(parsed.request, embeddings, [this](const WakeEvent& wakeup) {
        if (callbacks_.is_cancelled()) throw Cancelled();
        wait_for_any({wakeup.awaited()}, Clock::now() + kCancellationPollInterval);
      });
    } catch (const Cancelled&) {
      return;
    }
    LazyDocument response;
    response.root = parsed.write(embeddings, response.lists);
    send_whole([&](const TextSink& sink) { response.write(sink); });
  }

 private:
  struct Cancelled : std::exception {};

  void send_notices(const Notices& notices) {
    for (const auto& [header, names] : notices.headers()) {
      const std::string line = fmt::format("{}: {}", header, names);
      if (options_.on_notice == nullptr) log_warning("{}", line);
      callbacks_.call(options_.on_notice, line);
    }
  }

  void send_events(ReplyWriter& writer) {
    const std::string lines = writer.take_events();
    for (size_t start = 0, end = 0; start < lines.size(); start = end + 1) {
      end = lines.find('\n', start);
      callbacks_.call(options_.on_event, lines.substr(start, end - start));
    }
  }

  void send_whole(const std::function<void(const TextSink&)>& write) {
    std::string text;
    write([&text](std::string_view piece) { text += piece; });
    callbacks_.call(options_.on_event, text);
  }

  samovar_model& model_;
  const samovar_request_options& options_;
  Callbacks callbacks_;
};

struct JsonRoute {
  std::string_view path;
  Capability needs;
  void (JsonCall::*answer)(const Fields& body);
};

constexpr JsonRoute kJsonRoutes[] = {
    {"/v1/chat/completions", Capability::generation, &JsonCall::generate<parse_chat_completion>},
    {"/v1/completions", Capability::generation, &JsonCall::generate<parse_completion>},
    {"/v1/responses", Capability::generation, &JsonCall::generate<parse_response>},
    {"/v1/messages", Capability::generation, &JsonCall::generate<parse_message>},
    {"/completion", Capability::generation, &JsonCall::generate<parse_llama_completion>},
    {"/infill", Capability::generation, &JsonCall::generate<parse_infill>},
    {"/v1/embeddings", Capability::embedding, &JsonCall::embed<parse_embeddings>},
    {"/v1/rerank", Capability::reranking, &JsonCall::embed<parse_rerank>},
};

const JsonRoute& find_route(std::string_view path, Capability capability) {
  std::string served;
  for (const JsonRoute& route : kJsonRoutes) {
    if (route.needs != capability) continue;
    if (route.path == path) return route;
    append_with_separator(served, ", ", route.path);
  }
  refuse("'route' is '{:.80}', but this model serves {}.", path, served);
}

}  // namespace

void answer_json(samovar_model& model, std::string_view route, std::string_view json,
                 const samovar_request_options& options) {
  const JsonRoute& found = find_route(route, capability_of(model.model().pooling()));
  const Json document = errors_as_bad_argument([&] { return parse_json(json, "'json'"); });
  const Fields body = errors_as_bad_argument([&] { return Fields(document, ""); });
  (JsonCall(model, options).*found.answer)(body);
}

}  // namespace samovar::library
