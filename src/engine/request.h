// A request to the engine, and its outcome. The engine deals only in tokens, never in text.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/cache_text.h"
#include "engine/media/media_input.h"
#include "engine/sampling/sampler.h"

namespace samovar {

namespace disk {
class Lease;
}

struct PromptProgress {
  size_t evaluated = 0;       // prompt tokens that are in the KV cache so far
  size_t computed = 0;        // the others came from the cache
  size_t restored = 0;        // of those, from the disk
  bool awaits_media = false;  // a picture's rows are being made
};

struct Request {
  std::vector<TokenId> prompt;
  size_t max_tokens = SIZE_MAX;  // to generate; may be 0
  SamplingOptions sampling;
  std::vector<TokenId> stop_tokens;  // these end the reply, and are not part of it
  CacheOwner owner;
  std::vector<size_t> boundaries;  // prompt lengths where a later prompt may diverge, such as message ends
  bool reuses_cache = true;        // false skips the prefix cache, for measuring; the result is the same
  bool saves_snapshots = true;     // false saves no window or recurrent state, also for measuring
  bool needs_short_steps = false;  // keeps prefill chunks short, so that a cancellation takes effect soon

  // If set, the request is restored from the disk cache and written to it. The lease must be for the owner's tenant and
  // this model.
  std::shared_ptr<disk::Lease> disk_lease;

  size_t second_segment = SIZE_MAX;  // the slot at which the second text of a pair begins

  // Enables context shift: a full context keeps this many tokens at its start, drops half of the rest, and goes on.
  std::optional<size_t> shift_keep_tokens;

  // Receives the logits of each token from slot `logits_from` on, and at least from the prompt's last token on. An
  // embedding model gives hidden states instead. Leave this and `allowed_tokens` unset unless they are needed, since
  // a GPU must then send all logits to the host.
  std::function<void(size_t slot, std::span<const float> logits)> on_logits;
  size_t logits_from = SIZE_MAX;

  std::function<void(PromptProgress progress)> on_prompt_progress;

  // Constrained decoding: called before each token is sampled. A null mask allows every token.
  std::function<const TokenMask*()> allowed_tokens;

  // Gets each generated token. Returning false ends the reply. No callback may call the engine.
  std::function<bool(TokenId token)> on_token;

  // Slow work, such as computing a grammar's mask, that runs between each on_token() and the next allowed_tokens(). It
  // runs on another thread while other requests go on, and may outlast the request, so it must own what it uses.
  // Returning false ends the reply. Throwing an Error ends it with `no_token_allowed`.
  std::function<bool()> prepare_mask;

  // The index of this request among several completions of one prompt (`n` in the API). They must be submitted
  // consecutively, and each draws its own random numbers. If the first has `logits_from`, the others wait for it and
  // find the prompt in the cache.
  size_t choice = 0;

  // The pictures in the prompt, in order. Each has as many of the prompt's media tokens as it has rows.
  std::vector<MediaInput> media;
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
  size_t accepted_tokens = 0;  // how many of the drafted tokens were accepted
  double prompt_seconds = 0;   // until the prompt's last logits
  double generation_seconds = 0;
  CacheText text;              // the prompt, and all of the reply but its last token
  bool lacked_memory = false;  // the request failed for lack of memory, and may succeed later
  size_t encoded_media = 0;    // pictures that went through the encoder for this request; the others were cached
};

// Throws unless a model with this context and vocabulary can serve the request.
void check_request(const Request& request, size_t context, size_t vocabulary_size);

}  // namespace samovar
