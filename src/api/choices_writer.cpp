#include "api/choices_writer.h"

#include "api/reply_json.h"

namespace samovar {
namespace {

Json choice_with(size_t index, const Json& fields, const std::optional<Finish>& finish) {
  Json choice{{"index", index}, {"logprobs", nullptr}, {"finish_reason", openai_finish_reason(finish)}};
  choice.update(fields);
  return choice;
}

}  // namespace

ChoicesWriter::ChoicesWriter(const Fields& body, const ServedModel& model, const Names& names)
    : ReplyWriter(body, model), model_(model), names_(names), id_(random_id(names.id_prefix)) {
  if (const auto options = body.object("stream_options")) {
    streams_usage_ = options->flag("include_usage") == true;
    repeats_usage_ = options->flag("continuous_usage_stats") == true;
  }
}

Json ChoicesWriter::envelope(Json choices) const {
  return {{"id", id_},
          {"object", streams() ? names_.chunk_object : names_.object},
          {"created", created_},
          {"model", model_name_},
          {"system_fingerprint", "build-samovar-" SAMOVAR_VERSION},
          {"choices", std::move(choices)}};
}

Json ChoicesWriter::chunk(size_t index, const Json& fields, const std::optional<Finish>& finish) const {
  return envelope(Json::array({choice_with(index, fields, finish)}));
}

void ChoicesWriter::add(const Delta& delta, const Reply& reply) {
  if (!streams()) return;
  const std::optional<Json> progress = progress_in(delta, reply);
  if (const Json fields = chunk_fields(delta, reply, progress.has_value()); !fields.is_null()) {
    Json event = chunk(delta.choice, fields);
    if (progress) event["prompt_progress"] = *progress;
    if (repeats_usage_) event["usage"] = openai_usage(reply);
    add_timings(event, reply);
    send(event);
  }
  if (!delta.finish) return;
  Json last = chunk(delta.choice, chunk_fields({delta.choice}, reply, true), delta.finish);
  add_timings(last, reply);
  if (reply.is_finished() && !streams_usage_) last["timings"] = timings_of(reply);
  send(last);
}

Json ChoicesWriter::end(const Reply& reply) {
  Json response = envelope(lazy_.list(streams() ? 0 : reply.choices.size(), [this, &reply](size_t i) {
    return choice_with(i, complete_fields(i, reply), reply.choices[i].finish);
  }));
  response["usage"] = openai_usage(reply);
  response["timings"] = timings_of(reply);
  if (streams_usage_) send(response);
  send_done();
  return response;
}

}  // namespace samovar
