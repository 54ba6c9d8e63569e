// What is asked of the engine, and what it answers. All of it is in tokens.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/sampling/sampler.h"

namespace samovar {

namespace disk {
class Lease;
}

struct PromptProgress {
  size_t evaluated = 0;
  size_t computed = 0;  // the others came from the cache
  size_t restored = 0;  // of those, from the disk
};

struct Request {
  std::vector<TokenId> prompt;
  size_t max_tokens = SIZE_MAX;  // to generate; may be 0
  SamplingOptions sampling;
  std::vector<TokenId> stop_tokens;  // end the reply, and are no part of it
  CacheOwner owner;
  std::vector<size_t> boundaries;  // lengths of the prompt at which a later one may part from it, such as message ends
  bool reuses_cache = true;        // the result is the same either way; this is for measuring
  bool leaves_snapshots = true;    // likewise
  bool gives_way = false;          // it will be cancelled when other work comes, so its steps are short

  // With this, it is restored from the disk cache and written to it. It must be for the owner's tenant and this model.
  std::shared_ptr<disk::Lease> disk_lease;

  size_t second_segment = SIZE_MAX;  // the slot at which the second text of a pair begins

  // With this, a full context keeps so many tokens of its start, drops half of the rest, and goes on.
  std::optional<size_t> shift_keeping;

  // Sees the logits after each token from the slot `logits_from` on, or from the prompt's last. A model that pools
  // has hidden rows in their place.
  std::function<void(size_t slot, std::span<const float> logits)> on_logits;
  size_t logits_from = SIZE_MAX;

  std::function<void(PromptProgress progress)> on_prompt_progress;

  // Asked before each token is chosen. Null allows all.
  std::function<const TokenMask*()> allowed_tokens;

  // Gets each generated token. Returning false ends the reply. No callback may call the engine.
  std::function<bool(TokenId token)> on_token;

  // Slow work that must follow each on_token() before the next allowed_tokens(). It runs on another thread while other
  // requests go on, and may outlast the request, so it must own what it uses. Returning false ends the reply. So does
  // an Error, as `no_token_allowed`.
  std::function<bool()> prepare_mask;

  // Which of a prompt's choices it is. They must be submitted one after another, and each draws its own random
  // numbers. If the first has `logits_from`, the others wait for it and find the prompt in the cache.
  size_t choice = 0;
};

enum class Ending { stopped, max_tokens, context_full, no_token_allowed, cancelled, failed };

struct Outcome {
  RequestId request{};
  Ending ending = Ending::stopped;
  std::string error;  // if it failed
  size_t prompt_tokens = 0;
  size_t computed_prompt_tokens = 0;  // the others came from the cache
  size_t restored_prompt_tokens = 0;  // of those, from the disk
  size_t generated_tokens = 0;
  size_t drafted_tokens = 0;
  size_t accepted_tokens = 0;  // of those
  double prompt_seconds = 0;   // until the prompt's last logits
  double generation_seconds = 0;
  std::vector<TokenId> text;   // the prompt, and all of the reply but its last token
  bool lacked_memory = false;  // it failed for that, and may succeed later
};

// Throws unless a model with this context and vocabulary can serve the request.
void check_request(const Request& request, size_t context, size_t vocabulary_size);

}  // namespace samovar
