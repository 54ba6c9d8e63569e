// What a client gets, whatever its dialect: a stream of deltas, and the reply that they add up to.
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

  std::shared_ptr<const std::vector<TokenScore>> top_tokens;  // all copies share them; null unless scores were ordered
};

struct Finish {
  enum class Reason { stop, stop_text, calls, length };

  Reason reason = Reason::stop;
  std::string stop_text;
  size_t reasoning_tokens = 0;
  Outcome outcome;
};

// One step's news of one choice.
struct Delta {
  size_t choice = 0;
  std::optional<PromptProgress> progress;
  std::vector<ScoredToken> prompt_scores;  // of all the prompt's tokens but the first, before anything is generated
  std::optional<ScoredToken> token;        // its score is 0 unless scores were ordered
  std::vector<ReplyPiece> pieces;
  std::vector<ScoredToken> text_scores;  // of the tokens that spell those pieces' text, if scores were ordered
  std::optional<Finish> finish;
  std::vector<float> pooled;  // with the finish, from a model that pools
  size_t state_bytes = 0;     // with a token: what the choice's grammar holds
};

struct Choice {
  size_t prompt_tokens = 0;
  PromptProgress progress;
  std::vector<ScoredToken> prompt_scores;  // a prompt's first choice has them for all, before any other has news
  std::vector<ScoredToken> tokens;
  Message message{Role::assistant};
  std::optional<Finish> finish;
  std::vector<ScoredToken> text_scores;
  double seconds_to_prompt = 0;  // from the start to the last news of the prompt
  double seconds_to_token = 0;   // and to the last token
};

struct Usage {
  size_t prompt_tokens = 0;  // a prompt counts once, however many choices it has
  size_t cached_tokens = 0;
  size_t restored_tokens = 0;  // of those, from the disk
  size_t generated_tokens = 0;
  size_t reasoning_tokens = 0;
  size_t drafted_tokens = 0;
  size_t accepted_tokens = 0;
  double prompt_seconds = 0;
  double generation_seconds = 0;
};

struct MessageEnd {
  size_t tokens;  // of the prompt up to there
  std::string place;
};

struct Reply {
  std::vector<Choice> choices;  // those of one prompt lie together
  size_t choices_per_prompt = 1;
  std::vector<MessageEnd> message_ends;
  size_t pre_encoded_tokens = 0;       // of the next turn's prompt, once that has been ordered
  bool begins_with_reasoning = false;  // the prompt has opened it
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();

  void add(const Delta& delta);
  void forget_tokens(size_t choice);  // of one that has ended, with their scores
  std::span<const ScoredToken> prompt_scores(size_t choice) const;
  bool is_finished() const;
  Usage usage() const;  // so far

  // The place of the first message that was not wholly in the cache. Empty if all were.
  std::string cache_miss_at() const;
};

// The prefix and 24 random letters and digits.
std::string random_id(std::string_view prefix);

}  // namespace samovar
