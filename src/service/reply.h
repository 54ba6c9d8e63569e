// The results of a request, independent of any API dialect: a stream of deltas, and the reply that they add up to.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/request.h"
#include "text/chat/conversation.h"
#include "text/reply/reply_reader.h"

namespace samovar {

struct TokenScore {
  TokenId token;
  float logprob = 0;  // of the model's own distribution, before any sampler or grammar
};

struct ScoredToken : TokenScore {
  std::span<const TokenScore> likeliest() const { return top_tokens ? *top_tokens : std::span<const TokenScore>(); }

  // The most likely tokens at this position, which all copies share. Null unless logprobs were requested.
  std::shared_ptr<const std::vector<TokenScore>> top_tokens;
};

// How a choice has ended.
struct Finish {
  enum class Reason { stop, stop_text, calls, length };

  Reason reason = Reason::stop;
  std::string stop_text;
  size_t reasoning_tokens = 0;
  Outcome outcome;
};

// One event of one choice: prefill progress, a generated token, or the choice's end.
struct Delta {
  size_t choice = 0;
  std::optional<PromptProgress> progress;
  std::vector<ScoredToken> prompt_scores;  // of all the prompt's tokens but the first, before anything is generated
  std::optional<ScoredToken> token;        // its logprob is 0 unless logprobs were requested
  std::vector<ReplyPiece> pieces;
  std::vector<ScoredToken> text_scores;  // the tokens of the pieces' text, if logprobs were requested
  std::optional<Finish> finish;
  std::vector<float> pooled;  // with `finish`: the embedding, or the reranker's score
  size_t state_bytes = 0;     // with `token`: the memory that the choice's grammar state holds
};

// One completion of one prompt: the sum of its deltas so far.
struct Choice {
  size_t prompt_tokens = 0;
  PromptProgress progress;
  std::vector<ScoredToken> prompt_scores;  // only in a prompt's first choice, before the others get any token
  std::vector<ScoredToken> tokens;
  Message message{Role::assistant};
  std::optional<Finish> finish;
  std::vector<ScoredToken> text_scores;
  double seconds_to_prompt = 0;  // from Reply::start to the last prefill progress
  double seconds_to_token = 0;   // from Reply::start to the last token
};

// The token counts and times of one request, over all of its choices.
struct Usage {
  size_t prompt_tokens = 0;  // a prompt counts once, however many choices it has
  size_t cached_tokens = 0;
  size_t restored_tokens = 0;  // the cached tokens that came from the disk
  size_t generated_tokens = 0;
  size_t reasoning_tokens = 0;
  size_t drafted_tokens = 0;
  size_t accepted_tokens = 0;
  double prompt_seconds = 0;
  double generation_seconds = 0;
};

// Where a message ends in the prompt.
struct MessageEnd {
  size_t tokens;      // the length of the prompt up to that point
  std::string place;  // of the message in the client's request, as in "messages[3]"
};

struct Reply {
  std::vector<Choice> choices;  // [prompt][choices_per_prompt]
  size_t choices_per_prompt = 1;
  std::vector<MessageEnd> message_ends;
  size_t pre_encoded_tokens = 0;       // of the next turn's prompt, once its pre-encoding has been queued
  bool begins_with_reasoning = false;  // the prompt ends inside a reasoning block
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();

  void add(const Delta& delta);
  void forget_tokens(size_t choice);  // frees the tokens and logprobs of a choice that has ended
  std::span<const ScoredToken> prompt_scores(size_t choice) const;
  bool is_finished() const;
  Usage usage() const;  // so far

  // MessageEnd::place of the first message that was not wholly in the prefix cache. Empty if all were.
  std::string cache_miss_at() const;
};

// The prefix and 24 random letters and digits.
std::string random_id(std::string_view prefix);

}  // namespace samovar
