#include "service/reply.h"

#include <algorithm>
#include <random>

#include "base/overloaded.h"

namespace samovar {

void Reply::add(const Delta& delta) {
  Choice& choice = choices.at(delta.choice);
  if (delta.progress) choice.progress = *delta.progress;
  choice.prompt_scores.insert(choice.prompt_scores.end(), delta.prompt_scores.begin(), delta.prompt_scores.end());
  if (delta.token) choice.tokens.push_back(*delta.token);
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  if (delta.progress && delta.progress->computed > 0) choice.seconds_to_prompt = seconds;
  if (delta.token) choice.seconds_to_token = seconds;
  choice.text_scores.insert(choice.text_scores.end(), delta.text_scores.begin(), delta.text_scores.end());
  for (const ReplyPiece& piece : delta.pieces) {
    std::visit(Overloaded{[&](const ReasoningPiece& more) { choice.message.reasoning += more.text; },
                          [&](const TextPiece& more) { choice.message.content.flatten() += more.text; },
                          [&](const ToolCall& call) { choice.message.calls.push_back(call); }},
               piece);
  }
  choice.finish = delta.finish;
  // A saved slot needs only the first choice's tokens.
  if (choice.finish && delta.choice > 0) choice.finish->outcome.text = CacheText();
}

void Reply::forget_tokens(size_t choice) {
  choices[choice].tokens = std::vector<ScoredToken>();
  choices[choice].text_scores = std::vector<ScoredToken>();
}

std::span<const ScoredToken> Reply::prompt_scores(size_t choice) const {
  return choices[choice - choice % choices_per_prompt].prompt_scores;
}

bool Reply::is_finished() const {
  return std::ranges::all_of(choices, [](const Choice& choice) { return choice.finish.has_value(); });
}

Usage Reply::usage() const {
  Usage usage;
  for (size_t first = 0; first < choices.size(); first += choices_per_prompt) {
    // The choices of a prompt share its prefill, and any of them may compute a part. Each also computes the last token
    // for itself, which is counted only once.
    size_t evaluated = 0;
    size_t computed = 0;
    size_t restored = 0;
    size_t last_tokens = 0;
    for (const Choice& choice : std::span(choices).subspan(first, choices_per_prompt)) {
      evaluated = std::max(evaluated, choice.progress.evaluated);
      computed += choice.progress.computed;
      restored += choice.progress.restored;
      last_tokens += choice.progress.evaluated == choice.prompt_tokens ? 1 : 0;
    }
    computed -= std::max<size_t>(last_tokens, 1) - 1;
    usage.prompt_tokens += choices[first].prompt_tokens;
    const size_t cached = evaluated - std::min(evaluated, computed);
    usage.cached_tokens += cached;
    usage.restored_tokens += std::min(restored, cached);
  }
  for (const Choice& choice : choices) {
    usage.generated_tokens += choice.finish ? choice.finish->outcome.generated_tokens : choice.tokens.size();
    if (!choice.finish) {
      usage.prompt_seconds = std::max(usage.prompt_seconds, choice.seconds_to_prompt);
      usage.generation_seconds = std::max(usage.generation_seconds, choice.seconds_to_token - choice.seconds_to_prompt);
      continue;
    }
    usage.reasoning_tokens += choice.finish->reasoning_tokens;
    usage.drafted_tokens += choice.finish->outcome.drafted_tokens;
    usage.accepted_tokens += choice.finish->outcome.accepted_tokens;
    usage.prompt_seconds = std::max(usage.prompt_seconds, choice.finish->outcome.prompt_seconds);
    usage.generation_seconds = std::max(usage.generation_seconds, choice.finish->outcome.generation_seconds);
  }
  return usage;
}

std::string Reply::cache_miss_at() const {
  const auto missed = std::ranges::upper_bound(message_ends, usage().cached_tokens, {}, &MessageEnd::tokens);
  return missed == message_ends.end() ? "" : missed->place;
}

std::string random_id(std::string_view prefix) {
  constexpr std::string_view kLetters = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  thread_local std::mt19937_64 random(uint64_t{std::random_device()()} << 32 | std::random_device()());
  std::string id(prefix);
  while (id.size() < prefix.size() + 24) id += kLetters[random() % kLetters.size()];
  return id;
}

}  // namespace samovar
