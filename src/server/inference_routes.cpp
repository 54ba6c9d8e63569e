// The routes that run a model, and those that count what it would be given.
#include "base/log.h"
#include "server/lost_bytes.h"
#include "server/model_choice.h"
#include "server/routes.h"
#include "server/service/history_truncation.h"
#include "server/service/prompt_length.h"
#include "server/slots.h"

namespace samovar::server {
namespace {

enum class Purpose { generate, show_text, count_tokens };

// Reads the request, and settles all that its prompt depends on.
Translation translate_for(const Call& call, LoadedModel& model, const Fields& request, Translator translate,
                          Purpose purpose) {
  Translation translation = translate(request, model.served);
  request.note_unknown_fields();
  translation.omissions = request.omissions();
  name_lost_bytes(request.json(), model.served.tokenizer(), translation.omissions);
  call.refused_media.check(call.caller.tenant, translation.new_media);

  Order& order = translation.order;
  if (!order.format) order.format = model.served.defaults().format;
  order.request.owner.tenant = call.caller.tenant;
  if (!call.options.only_slots_use_disk) order.request.disk_pass = model.storage.pass_for(call.caller.on_disk);
  if (purpose == Purpose::generate) refuse_if_last_message_is_far_too_long(order, model.served);
  for (const std::string_view name : model.conversations.resume(order, *model.engine)) {
    translation.omissions.add(Omissions::Kind::kept, name);
  }
  if (purpose == Purpose::generate) {
    const HeapLimit none;  // the notes are shared
    model.conversations.remember(order);
  }
  Chat* chat = std::get_if<Chat>(&order.input);
  if (chat != nullptr && order.truncates_history) {
    if (const size_t count = truncate_history(*chat, model.served.room_for_prompt(order), model.served); count > 0)
      translation.omissions.add(Omissions::Kind::left_out, fmt::format("oldest_messages={}", count));
  }
  return translation;
}

struct ReadyToGenerate {
  std::shared_ptr<LoadedModel> model;  // outlasts the lease, for the writer's tokenizer
  Lease lease;
  Translation translation;
  PreparedJob prepared;
};

// One request for a reply, from its body on. Until it has a writer of its own, an early one keeps its stream alive.
class GenerationCall {
 public:
  GenerationCall(const Call& call, Translator translate, WriterMaker make_early_writer)
      : call_(call), translate_(translate), make_early_writer_(make_early_writer) {}

  void answer() {
    try {
      ReadyToGenerate ready = call_.memory.prepare([this](const HeapLimit& heap) { return prepare(heap); },
                                                   [this](const Bell& bell) { wait(bell); });
      if (call_.exchange.has_responded()) ready.translation.writer->take_over(early_.value().writer());
      early_.reset();
      call_.delivery_by(*ready.model).deliver(std::move(ready.lease), ready.translation, ready.prepared);
    } catch (const HttpError& error) {
      if (!refuse_in_stream(error)) throw;
    } catch (const Error& error) {
      if (!refuse_in_stream({400, error.what()})) throw;
    } catch (const std::bad_alloc&) {
      if (!refuse_in_stream(out_of_memory())) throw;
    }
  }

 private:
  ReadyToGenerate prepare(const HeapLimit& heap) {
    Json json = call_.memory.parsed_body();
    const Fields request(json, "");
    std::unique_ptr<ReplyWriter> early_writer = make_early_writer_(request, name_of_chosen_model(call_, &request));
    if (!early_) early_.emplace(call_.exchange, std::move(early_writer), call_.options.longest_silence);
    const Lease lease = call_.acquire_model(&request, [this](const Bell& bell) { wait(bell); });
    const auto turn = call_.memory.await_turn([this](const Bell& bell) { wait(bell); });
    ReadyToGenerate ready{lease->shared_from_this(), lease,
                          translate_for(call_, *lease, request, translate_, Purpose::generate)};
    json = nullptr;
    const Order& order = ready.translation.order;
    ready.prepared = lease->served.prepare(order);
    ready.prepared.job->count_in(
        std::make_unique<ReplyMemory>(call_.memory.work(), heap, order, ready.prepared.reply, lease->model.context()));
    return ready;
  }

  void wait(const Bell& bell) {
    if (early_) return early_->wait(bell);
    call_.exchange.wait(bell, Clock::time_point::max());
  }

  bool refuse_in_stream(const HttpError& error) {
    if (!early_ || !early_->streams(error)) return false;
    log_info("{}: refused with {}, in a stream. {}", call_.route.path, error.status(), reason_to_log(error));
    call_.receipt.stream_error = error.status();
    early_->fail(error);
    return true;
  }

  const Call& call_;
  Translator translate_;
  WriterMaker make_early_writer_;
  std::optional<ModelWait> early_;
};

template <Translator kTranslate, WriterMaker kMakeEarlyWriter = make_comment_writer>
void generate(const Call& call) {
  GenerationCall(call, kTranslate, kMakeEarlyWriter).answer();
}

LazyDocument describe_prompt(const Call& call, LoadedModel& model, const Fields& request, Translator translate,
                             Purpose purpose) {
  const Translation translation = translate_for(call, model, request, translate, purpose);
  request.omissions() = translation.omissions;
  MarkedText prompt = model.served.render(std::get<Chat>(translation.order.input)).text;
  LazyDocument answer;
  if (purpose == Purpose::show_text) {
    answer.root["prompt"] = std::move(prompt.text);
    return answer;
  }
  answer.root["input_tokens"] =
      std::min(model.served.tokenizer().encode_chat(prompt).size(), translation.order.prompt_cut.most_tokens);
  if (translate != translate_message) answer.root["object"] = "response.input_tokens";
  return answer;
}

template <Translator kTranslate, Purpose kPurpose>
void show_prompt(const Call& call) {
  answer_query(call, [&](const Fields& request, LoadedModel& model) {
    return describe_prompt(call, model, request, kTranslate, kPurpose);
  });
}

template <PoolingTranslator kTranslate>
void pool_inputs(const Call& call) {
  ModelRequest<PoolingTranslation> read = read_request(
      call, [](const Fields& request, const LoadedModel& model) { return kTranslate(request, model.served); });
  read.result.order.request.owner.tenant = call.caller.tenant;
  call.delivery_by(*read.model).deliver(std::move(read.lease), read.result);
}

constexpr Route kInferenceRoutes[] = {
    {"/chat/completions", "POST", generate<translate_chat_completion>, Capability::generation},
    {"/completions", "POST", generate<translate_completion>, Capability::generation},
    {"/responses", "POST", generate<translate_response, make_early_responses_writer>, Capability::generation},
    {"/messages", "POST", generate<translate_message, make_message_writer>, Capability::generation},
    {"/messages/count_tokens", "POST", show_prompt<translate_message, Purpose::count_tokens>, Capability::generation},
    {"/responses/input_tokens", "POST", show_prompt<translate_response, Purpose::count_tokens>, Capability::generation},
    {"/chat/completions/input_tokens", "POST", show_prompt<translate_chat_completion, Purpose::count_tokens>,
     Capability::generation},
    {"/completion", "POST", generate<translate_llama_completion>, Capability::generation},
    {"/infill", "POST", generate<translate_infill>, Capability::generation},
    {"/apply-template", "POST", show_prompt<translate_chat_completion, Purpose::show_text>, Capability::generation},
    {"/embeddings", "POST", pool_inputs<translate_embeddings>, Capability::embedding},
    {"/embedding", "POST", pool_inputs<translate_llama_embedding>, Capability::embedding},
    {"/rerank", "POST", pool_inputs<translate_rerank>, Capability::reranking},
    {"/reranking", "POST", pool_inputs<translate_rerank>, Capability::reranking},
};

}  // namespace

std::span<const Route> inference_routes() { return kInferenceRoutes; }

Delivery Call::delivery_by(LoadedModel& model) const {
  std::string label(route.path);
  if (pool.size() > 1) label += " of " + model.served.defaults().name;
  if (!caller.name.empty()) label += " for " + caller.name;
  const auto remember = [this, &model](const Order& order, const Reply& reply) {
    model.conversations.remember(order, reply);
    model.recollections.add_request(caller.tenant, reply.usage());
    if (options.slot_folder) model.recollections.set_slot(caller.tenant, order.slot, slot_text_of(order, reply));
  };
  return {exchange, model, pool, memory.work()->budget(), options.longest_silence, std::move(label), receipt, remember};
}

}  // namespace samovar::server
