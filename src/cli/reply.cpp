#include "cli/reply.h"

#include "base/progress.h"
#include "engine/reply_text.h"

namespace samovar::cli {

Reply generate_reply(const Model& model, Engine& engine, Request request, const ReplyOptions& options) {
  Reply reply;
  ReplyText text(options.stop_texts);
  const auto add = [&](std::string piece) {
    if (options.trim_start && reply.text.empty()) piece.erase(0, piece.find_first_not_of(" \n"));
    reply.text += piece;
    if (options.show) options.show(piece);
  };
  std::optional<Progress> progress(std::in_place, "Reading the prompt", request.prompt.size(), Progress::Unit::count);
  request.on_prompt_progress = [&](PromptProgress read) { progress->update(read.evaluated); };
  request.on_token = [&](TokenId token) {
    progress.reset();
    if (!model.tokenizer().is_control(token)) add(text.push(model.tokenizer().piece(token)));
    return !text.stopped();
  };
  reply.outcome = engine.run(std::move(request), options.cancelled);
  add(text.finish());
  return reply;
}

std::string describe_speed(const Outcome& outcome) {
  const auto rate = [](size_t tokens, double seconds) { return static_cast<double>(tokens) / seconds; };
  std::string line = fmt::format("{} prompt tokens ({} cached) at {:.0f} a second", outcome.prompt_tokens,
                                 outcome.prompt_tokens - outcome.computed_prompt_tokens,
                                 rate(outcome.computed_prompt_tokens, outcome.prompt_seconds));
  // The first token comes with the prompt.
  if (outcome.generated_tokens < 2) return line;
  line += fmt::format(", {} generated at {:.1f} a second", outcome.generated_tokens,
                      rate(outcome.generated_tokens - 1, outcome.generation_seconds));
  if (outcome.drafted_tokens == 0) return line;
  return line + fmt::format(" ({} of {} guesses were right)", outcome.accepted_tokens, outcome.drafted_tokens);
}

}  // namespace samovar::cli
