// The routes that run a model, and those that count what it would be given.
#include "base/log.h"
#include "server/model_choice.h"
#include "server/routes.h"
#include "server/slots.h"

namespace samovar::server {
namespace {

enum class Purpose { show_text, count_tokens };

ParsedRequest parse_for(const Call& call, const Service& service, const Fields& body, RequestParser parse) {
  ParsedRequest parsed = parse_request(parse, body, service.served());
  call.refused_media.check(call.caller.tenant, parsed.new_media);
  call.assign_to_caller(parsed.request.params, service);
  return parsed;
}

struct ReadyToGenerate {
  std::shared_ptr<LoadedModel> model;  // outlasts the lease, for the writer's tokenizer
  ModelLease lease;
  ParsedRequest parsed;
  PreparedJob prepared;
};

// One request for a reply, from its body on. Until it has a writer of its own, an early one keeps its stream alive.
class GenerationCall {
 public:
  GenerationCall(const Call& call, RequestParser parse, WriterMaker make_early_writer)
      : call_(call), parse_(parse), make_early_writer_(make_early_writer) {}

  void answer() {
    try {
      ReadyToGenerate ready = call_.memory.prepare([this](const HeapLimit& heap) { return prepare(heap); },
                                                   [this](const WakeEvent& wakeup) { wait(wakeup); });
      Service& service = Service::of(ready.model);
      Stream stream = service.submit(ready.parsed.request, std::move(ready.prepared), std::move(ready.lease));
      if (call_.exchange.has_responded()) ready.parsed.writer->take_over(early_.value().writer());
      early_.reset();
      call_.delivery_by(service).deliver(ready.parsed, stream);
    } catch (const Error& error) {
      if (!refuse_in_stream(HttpError::from(error))) throw;
    } catch (const std::bad_alloc&) {
      if (!refuse_in_stream(out_of_memory())) throw;
    }
  }

 private:
  ReadyToGenerate prepare(const HeapLimit& heap) {
    Json json = call_.memory.parsed_body();
    const Fields body(json, "");
    std::unique_ptr<ReplyWriter> early_writer = make_early_writer_(body, name_of_chosen_model(call_, &body));
    if (!early_) early_.emplace(call_.exchange, std::move(early_writer), call_.options.longest_silence);
    const ModelLease lease = call_.acquire_model(&body, [this](const WakeEvent& wakeup) { wait(wakeup); });
    const auto turn = call_.memory.await_permit([this](const WakeEvent& wakeup) { wait(wakeup); });
    Service& service = Service::of(lease);
    ReadyToGenerate ready{lease->shared_from_this(), lease, parse_for(call_, service, body, parse_)};
    json = nullptr;
    GenerationRequest& request = ready.parsed.request;
    ready.prepared = service.prepare(request);
    ready.parsed.notices.add(ready.prepared.adjustments);
    ready.prepared.job->count_in(std::make_unique<ReplyMemory>(call_.memory.work(), heap, request, ready.prepared.reply,
                                                               service.model().context()));
    return ready;
  }

  void wait(const WakeEvent& wakeup) {
    if (early_) return early_->wait(wakeup);
    call_.exchange.wait(wakeup, Clock::time_point::max());
  }

  bool refuse_in_stream(const HttpError& error) {
    if (!early_ || !early_->streams(error)) return false;
    log_info("{}: refused with {}, in a stream. {}", call_.route.path, error.status(), reason_to_log(error));
    call_.receipt.stream_error = error.status();
    early_->fail(error);
    return true;
  }

  const Call& call_;
  RequestParser parse_;
  WriterMaker make_early_writer_;
  std::optional<ModelWait> early_;
};

template <RequestParser kParse, WriterMaker kMakeEarlyWriter = make_comment_writer>
void generate(const Call& call) {
  GenerationCall(call, kParse, kMakeEarlyWriter).answer();
}

LazyDocument describe_prompt(const Call& call, Service& service, const Fields& body, RequestParser parse,
                             Purpose purpose) {
  ParsedRequest parsed = parse_for(call, service, body, parse);
  parsed.notices.add(service.settle(parsed.request));
  body.notices() = parsed.notices;
  MarkedText prompt = service.served().render(std::get<Chat>(parsed.request.input)).text;
  LazyDocument answer;
  if (purpose == Purpose::show_text) {
    answer.root["prompt"] = std::move(prompt.text);
    return answer;
  }
  answer.root["input_tokens"] =
      std::min(service.served().tokenizer().encode_chat(prompt).size(), parsed.request.prompt_cut.most_tokens);
  if (parse != parse_message) answer.root["object"] = "response.input_tokens";
  return answer;
}

template <RequestParser kParse, Purpose kPurpose>
void show_prompt(const Call& call) {
  answer_query(call, [&](const Fields& body, Service& service) {
    return describe_prompt(call, service, body, kParse, kPurpose);
  });
}

template <EmbeddingParser kParse>
void pool_inputs(const Call& call) {
  ModelRequest<ParsedEmbeddingRequest> read =
      read_request(call, [](const Fields& body, const Service& service) { return kParse(body, service.served()); });
  read.result.request.params.owner.tenant = call.caller.tenant;
  call.delivery_by(Service::of(read.model)).deliver(std::move(read.lease), read.result);
}

constexpr Route kInferenceRoutes[] = {
    {"/chat/completions", "POST", generate<parse_chat_completion>, Capability::generation},
    {"/completions", "POST", generate<parse_completion>, Capability::generation},
    {"/responses", "POST", generate<parse_response, make_early_responses_writer>, Capability::generation},
    {"/messages", "POST", generate<parse_message, make_message_writer>, Capability::generation},
    {"/messages/count_tokens", "POST", show_prompt<parse_message, Purpose::count_tokens>, Capability::generation},
    {"/responses/input_tokens", "POST", show_prompt<parse_response, Purpose::count_tokens>, Capability::generation},
    {"/chat/completions/input_tokens", "POST", show_prompt<parse_chat_completion, Purpose::count_tokens>,
     Capability::generation},
    {"/completion", "POST", generate<parse_llama_completion>, Capability::generation},
    {"/infill", "POST", generate<parse_infill>, Capability::generation},
    {"/apply-template", "POST", show_prompt<parse_chat_completion, Purpose::show_text>, Capability::generation},
    {"/embeddings", "POST", pool_inputs<parse_embeddings>, Capability::embedding},
    {"/embedding", "POST", pool_inputs<parse_llama_embedding>, Capability::embedding},
    {"/rerank", "POST", pool_inputs<parse_rerank>, Capability::reranking},
    {"/reranking", "POST", pool_inputs<parse_rerank>, Capability::reranking},
};

}  // namespace

std::span<const Route> inference_routes() { return kInferenceRoutes; }

Delivery Call::delivery_by(Service& service) const {
  std::string label(route.path);
  if (pool.size() > 1) label += " of " + service.served().defaults().name;
  if (!caller.name.empty()) label += " for " + caller.name;
  const auto remember = [this, &service](const GenerationRequest& request, const Reply& reply) {
    RequestHistory& history = history_of(service);
    history.add_request(caller.tenant, reply.usage());
    if (options.slot_folder) history.set_slot(caller.tenant, request.slot, slot_text_of(request, reply));
  };
  return {exchange,         service, pool,    memory.work()->budget(), options.longest_silence,
          std::move(label), receipt, remember};
}

}  // namespace samovar::server
