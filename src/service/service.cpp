#include "service/service.h"

#include <algorithm>

#include "base/heap.h"
#include "service/history_truncation.h"
#include "service/prompt_length.h"

namespace samovar {
namespace {

// A long list of inputs is queued in batches, so that another caller's request need not wait for the whole list.
constexpr size_t kInputsPerBatch = 64;

ModelDefaults named_defaults(const ServiceSetup& setup, const Model& model) {
  ModelDefaults defaults = setup.defaults_of(model);
  defaults.name = setup.name;
  return defaults;
}

// A lease that is not null but owns nothing, for callers that keep the engine running themselves.
ModelLease unowned(Service& service) { return {ModelLease(), &service}; }

}  // namespace

Service::Service(const std::filesystem::path& path, ModelOptions options, const ServiceSetup& setup)
    : LoadedModel(path, std::move(options)),
      served_(model(), setup.template_of(model()), named_defaults(setup, model())),
      pacing_(setup.pacing) {}

void Service::attach(Storage& storage) { storage_ = storage.admit(model(), served_.defaults().name); }

void Service::start(size_t queue_capacity) {
  engine_ = std::make_unique<EngineThread>(model().start(), queue_capacity, pacing_);
}

Adjustments Service::settle(GenerationRequest& request, bool will_run) {
  if (!request.format) request.format = served_.defaults().format;
  Adjustments adjustments{.kept = conversations_.apply_notes(request, *engine_)};
  if (will_run) {
    const HeapLimit none;  // the notes are shared, and do not count as the request's memory
    conversations_.note_request(request);
  }
  adjustments.dropped_messages = truncate_history(request, served_);
  return adjustments;
}

PreparedJob Service::prepare(GenerationRequest& request) {
  refuse_if_last_message_is_far_too_long(request, served_);
  Adjustments adjustments = settle(request, true);
  PreparedJob prepared = served_.prepare(request);
  adjustments.loosened_keywords = std::move(prepared.adjustments.loosened_keywords);
  prepared.adjustments = std::move(adjustments);
  return prepared;
}

Stream Service::submit(const GenerationRequest& request, PreparedJob prepared, ModelLease lease) {
  prepared.job->hold_lease(lease ? std::move(lease) : unowned(*this));
  return {*engine_, std::move(prepared.job), std::move(prepared.reply),
          [this, &request](const Reply& reply) { conversations_.note_reply(request, reply); }};
}

size_t Service::pre_encode(const GenerationRequest& request, const Reply& reply) {
  const Chat* chat = std::get_if<Chat>(&request.input);
  if (chat == nullptr || !request.pre_encodes || request.params.max_tokens == 0) return 0;
  TextPrompt next_turn = served_.predict_next_prompt(*chat, reply.choices.front().message);
  const size_t count = next_turn.tokens.size();
  const HeapLimit none;  // the engine's queue is shared
  if (count > 0) engine_->pre_encode(request.params, std::move(next_turn));
  return count;
}

void Service::embed(const EmbeddingRequest& request, Embeddings& result, const EventWait& wait) {
  const size_t size = request.inputs.size();
  const size_t batch = std::max(kInputsPerBatch, model().options().parallel);
  result.vectors.resize(size);
  for (size_t first = 0; first < size; first += batch) {
    const size_t count = std::min(batch, size - first);
    const std::shared_ptr<Job> job = served_.prepare(request, first, count);
    job->hold_lease(unowned(*this));
    Stream stream(*engine_, job, {.choices = std::vector<Choice>(count)}, {},
                  first == 0 ? EngineThread::Admission::new_request : EngineThread::Admission::continuation);
    while (!stream.is_finished()) {
      wait(stream.ask_for_more());
      while (Delta* delta = stream.next()) {
        const Outcome& outcome = delta->finish.value().outcome;
        result.vectors[first + delta->choice] = std::move(delta->pooled);
        result.tokens += outcome.prompt_tokens;
        result.cached_tokens += outcome.prompt_tokens - outcome.computed_prompt_tokens;
      }
    }
  }
}

}  // namespace samovar
