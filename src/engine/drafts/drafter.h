// The interface of speculative decoding. A drafter predicts a request's next tokens cheaply. The engine evaluates these
// draft tokens in the same step as the request's last token, and accepts each only if the sampler then picks that very
// token. So a drafter changes the speed and never the reply, however bad its drafts are.
//
// Every call comes from the engine's thread.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/ids.h"

namespace samovar {

struct DraftInput {
  std::span<const TokenId> tokens;  // the prompt and the reply so far; the model has yet to evaluate the last token
  size_t max_tokens;                // the longest draft that the engine can use; may be 0
  double min_acceptance;            // a draft pays only while all of it is accepted with at least this probability
  bool is_alone;                    // the engine has no other request, running or waiting
};

// A step in which the engine's only request decoded.
struct SoloStep {
  double seconds;  // the target model's time, without the time spent drafting
  size_t drafted;  // draft tokens that the step evaluated, from whichever drafter
  size_t accepted;
};

class Drafter {
 public:
  // A drafter's state for one request. The engine creates it in submit(), and destroys it when the request ends.
  class Session {
   public:
    virtual ~Session() = default;

    // Called with the whole sequence after each generated token is appended, and after a context shift.
    virtual void observe(std::span<const TokenId> /*tokens*/) {}

    // Returns the draft tokens that should follow `input.tokens`, or none.
    virtual std::vector<TokenId> draft(const DraftInput& input) = 0;
  };

  virtual ~Drafter() = default;

  // Allocate per-request state here: a std::bad_alloc from this call only refuses the request, while one from any other
  // call fails the whole engine. The drafter outlives its sessions.
  virtual std::unique_ptr<Session> start_session(CacheOwner owner, size_t prompt_tokens) = 0;

  // Feedback for adaptive speculation: lets a costly drafter measure whether its drafts save time.
  virtual void record_step(const SoloStep& /*step*/) {}
};

// In order of preference: before each decode step, the engine takes a request's first draft that is not empty.
using Drafters = std::vector<std::unique_ptr<Drafter>>;

}  // namespace samovar
