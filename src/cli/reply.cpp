#include "cli/reply.h"

#include "base/progress.h"
#include "service/stop_filter.h"

namespace samovar::cli {

Replier::Replier(const Model& model, std::string name, Storage& storage)
    : model_(model),
      name_(std::move(name)),
      storage_(storage),
      on_disk_(storage.admit(model, name_)),
      engine_(model.start()) {}

void Replier::audit(const Outcome& outcome) {
  storage_.audit().record("request", {{"tenant", disk::Tenant().name},
                                      {"model", name_},
                                      {"prompt_tokens", outcome.prompt_tokens},
                                      {"cached_tokens", outcome.prompt_tokens - outcome.computed_prompt_tokens},
                                      {"disk_tokens", outcome.restored_prompt_tokens},
                                      {"generated_tokens", outcome.generated_tokens}});
}

Reply Replier::generate(Request request, const ReplyOptions& options) {
  request.disk_lease = on_disk_.lease_for();
  Reply reply;
  StopFilter text(options.stop_texts);
  const auto add = [&](std::string piece) {
    if (options.trim_start && reply.text.empty()) piece.erase(0, piece.find_first_not_of(" \n"));
    reply.text += piece;
    if (options.show) options.show(piece);
  };
  std::optional<Progress> progress(std::in_place, "Reading the prompt", request.prompt.size(), Progress::Unit::count);
  request.on_prompt_progress = [&](PromptProgress read) { progress->update(read.evaluated); };
  request.on_token = [&](TokenId token) {
    progress.reset();
    if (!model_.tokenizer().is_control(token)) add(text.push(model_.tokenizer().piece(token)));
    return !text.stopped();
  };
  reply.outcome = engine_.run(std::move(request), options.cancelled);
  audit(reply.outcome);
  add(text.finish());
  return reply;
}

std::string describe_speed(const Outcome& outcome) {
  const auto rate = [](size_t tokens, double seconds) { return static_cast<double>(tokens) / seconds; };
  std::string line = fmt::format(
      "{} prompt tokens ({} cached{}) at {:.0f} a second", outcome.prompt_tokens,
      outcome.prompt_tokens - outcome.computed_prompt_tokens,
      outcome.restored_prompt_tokens == 0 ? "" : fmt::format(", {} from disk", outcome.restored_prompt_tokens),
      rate(outcome.computed_prompt_tokens, outcome.prompt_seconds));
  // The first token comes with the prompt.
  if (outcome.generated_tokens < 2) return line;
  line += fmt::format(", {} generated at {:.1f} a second", outcome.generated_tokens,
                      rate(outcome.generated_tokens - 1, outcome.generation_seconds));
  if (outcome.drafted_tokens == 0) return line;
  return line + fmt::format(" ({} of {} guesses were right)", outcome.accepted_tokens, outcome.drafted_tokens);
}

}  // namespace samovar::cli
