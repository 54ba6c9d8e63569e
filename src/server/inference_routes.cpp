// The routes that run a model, and those that show or count its prompt. GenerationCall takes a request from its JSON
// body to its last byte.
#include "base/log.h"
#include "server/routes.h"
#include "server/slots.h"
#include "service/picture_prompt.h"

namespace samovar::server {
namespace {

enum class PromptQuery { show_text, count_tokens };

ParsedRequest parse_for(const RouteCall& call, const Service& service, const Fields& body, RequestParser parse) {
  ParsedRequest parsed = call.parse_generation(parse, body, service);
  call.refused_media.check(call.caller.tenant, parsed.new_media, service.model());
  call.assign_to_caller(parsed.request.params, service);
  return parsed;
}

struct ReadyToGenerate {
  std::shared_ptr<LoadedModel> model;  // outlives the lease, because the writer uses its tokenizer
  ModelLease lease;
  ParsedRequest parsed;
  PreparedJob prepared;
};

// Handles one generation request: parses the body, acquires the model, prepares and submits the job, and sends the
// reply. Until the request has its own writer, an EarlyStream sends its heartbeats.
class GenerationCall {
 public:
  GenerationCall(const RouteCall& call, RequestParser parse, WriterMaker make_early_writer)
      : call_(call), parse_(parse), make_early_writer_(make_early_writer) {}

  void answer() {
    try {
      ReadyToGenerate ready = call_.memory.prepare([this](const HeapLimit& heap) { return prepare(heap); },
                                                   [this](const WakeEvent& wakeup) { wait(wakeup); });
      Service& service = Service::of(ready.model);
      Stream stream = service.submit(ready.parsed.request, std::move(ready.prepared), std::move(ready.lease));
      if (call_.exchange.has_responded()) ready.parsed.writer->take_over(early_.value().writer());
      early_.reset();
      call_.responder_for(service).send_reply(ready.parsed, stream);
    } catch (const Error& error) {
      if (!refuse_in_stream(HttpError::from(error))) throw;
    } catch (const std::bad_alloc&) {
      if (!refuse_in_stream(out_of_memory())) throw;
    }
  }

 private:
  // Runs under the request's heap limit, and is called again if memory runs short. See RequestMemory::prepare().
  ReadyToGenerate prepare(const HeapLimit& heap) {
    Json json = call_.memory.parsed_body();
    const Fields body(json, "");
    std::unique_ptr<ReplyWriter> early_writer = make_early_writer_(body, call_.chosen_model_name(body));
    if (!early_) early_.emplace(call_.exchange, std::move(early_writer), call_.options.heartbeat_interval);
    const ModelLease lease = call_.acquire_model(&body, [this](const WakeEvent& wakeup) { wait(wakeup); });
    const auto permit = call_.memory.await_permit([this](const WakeEvent& wakeup) { wait(wakeup); });
    Service& service = Service::of(lease);
    ReadyToGenerate ready{lease->shared_from_this(), lease, parse_for(call_, service, body, parse_)};
    // Free the parsed body before the prompt is rendered and tokenized.
    json = nullptr;
    GenerationRequest& request = ready.parsed.request;
    ready.prepared = service.prepare(request);
    ready.parsed.notices.add(ready.prepared.adjustments);
    ready.prepared.job->set_reply_memory(std::make_unique<ReplyMemory>(
        call_.memory.work(), heap, request, ready.prepared.reply, service.model().context()));
    return ready;
  }

  void wait(const WakeEvent& wakeup) {
    if (early_) return early_->wait(wakeup);
    call_.exchange.wait(wakeup);
  }

  bool refuse_in_stream(const HttpError& error) {
    if (!early_ || !early_->must_stream(error)) return false;
    log_info("{}: refused with {}, in a stream. {}", call_.route.path, error.status(), reason_to_log(error));
    call_.audit_record.stream_error = error.status();
    early_->fail(error);
    return true;
  }

  const RouteCall& call_;
  RequestParser parse_;
  WriterMaker make_early_writer_;
  std::optional<EarlyStream> early_;
};

template <RequestParser kParse, WriterMaker kMakeEarlyWriter = make_comment_writer>
void generate(const RouteCall& call) {
  GenerationCall(call, kParse, kMakeEarlyWriter).answer();
}

LazyDocument describe_prompt(const RouteCall& call, Service& service, const Fields& body, RequestParser parse,
                             PromptQuery prompt_query) {
  ParsedRequest parsed = parse_for(call, service, body, parse);
  parsed.notices.add(service.settle(parsed.request));
  body.notices() = parsed.notices;
  const Chat& chat = std::get<Chat>(parsed.request.input);
  LazyDocument answer;
  if (prompt_query == PromptQuery::show_text) {
    answer.root["prompt"] =
        with_placeholders(service.served().render(chat).text, chat.conversation.pictures, service.model());
    return answer;
  }
  TextPrompt prompt = service.served().encode(chat);
  parsed.request.prompt_cut.apply(prompt);
  answer.root["input_tokens"] = prompt.tokens.size();
  if (parse != parse_message) answer.root["object"] = "response.input_tokens";
  return answer;
}

template <RequestParser kParse, PromptQuery kQuery>
void show_prompt(const RouteCall& call) {
  answer_query(
      call, [&](const Fields& body, Service& service) { return describe_prompt(call, service, body, kParse, kQuery); });
}

template <EmbeddingParser kParse>
void embed_inputs(const RouteCall& call) {
  ModelRequest<ParsedEmbeddingRequest> read =
      read_request(call, [](const Fields& body, const Service& service) { return kParse(body, service.served()); });
  read.result.request.params.owner.tenant = call.caller.tenant;
  call.responder_for(Service::of(read.model)).send_embeddings(std::move(read.lease), read.result);
}

constexpr Route kInferenceRoutes[] = {
    {"/chat/completions", "POST", generate<parse_chat_completion>, Capability::generation},
    {"/completions", "POST", generate<parse_completion>, Capability::generation},
    {"/responses", "POST", generate<parse_response, make_early_responses_writer>, Capability::generation},
    {"/messages", "POST", generate<parse_message, make_message_writer>, Capability::generation},
    {"/messages/count_tokens", "POST", show_prompt<parse_message, PromptQuery::count_tokens>, Capability::generation},
    {"/responses/input_tokens", "POST", show_prompt<parse_response, PromptQuery::count_tokens>, Capability::generation},
    {"/chat/completions/input_tokens", "POST", show_prompt<parse_chat_completion, PromptQuery::count_tokens>,
     Capability::generation},
    {"/completion", "POST", generate<parse_llama_completion>, Capability::generation},
    {"/infill", "POST", generate<parse_infill>, Capability::generation},
    {"/apply-template", "POST", show_prompt<parse_chat_completion, PromptQuery::show_text>, Capability::generation},
    {"/embeddings", "POST", embed_inputs<parse_embeddings>, Capability::embedding},
    {"/embedding", "POST", embed_inputs<parse_llama_embedding>, Capability::embedding},
    {"/rerank", "POST", embed_inputs<parse_rerank>, Capability::reranking},
    {"/reranking", "POST", embed_inputs<parse_rerank>, Capability::reranking},
};

}  // namespace

std::span<const Route> inference_routes() { return kInferenceRoutes; }

Responder RouteCall::responder_for(Service& service) const {
  std::string label(route.path);
  if (pool.size() > 1) label += " of " + service.served().defaults().name;
  if (!caller.name.empty()) label += " for " + caller.name;
  const auto remember = [this, &service](const GenerationRequest& request, const Reply& reply) {
    RequestHistory& history = history_of(service);
    history.add_request(caller.tenant, reply.usage());
    if (options.slot_folder) history.set_slot(caller.tenant, request.slot, slot_text_of(request, reply));
  };
  return {exchange,         service,      pool,    memory.work()->budget(), options.heartbeat_interval,
          std::move(label), audit_record, remember};
}

}  // namespace samovar::server
