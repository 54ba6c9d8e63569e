// The interface of speculative decoding. A drafter predicts the next tokens of the decoding requests cheaply. The
// engine evaluates these draft tokens in the same step as each request's last token, and accepts one only if the
// sampler then picks that very token. So a drafter changes the speed and never the reply, however bad its drafts are.
//
// Every call comes from the engine's thread.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/ids.h"
#include "plan/backend.h"

namespace samovar {

class Sampler;

// A drafter's state for one request. The engine creates it in submit(), and destroys it when the request ends.
class DraftSession {
 public:
  virtual ~DraftSession() = default;

  // Called with the whole sequence after each generated token is appended, and after a context shift.
  virtual void observe(std::span<const TokenId> /*tokens*/) {}

  // If the target model has a prediction block: called with the hidden row of the logits that a token is sampled from.
  virtual void observe_hidden(const float* /*row*/) {}
};

// One decoding request, as a drafter sees it.
struct DraftRequest {
  DraftSession* session = nullptr;   // from this drafter's start_session()
  std::span<const TokenId> tokens;   // the prompt and the reply so far; the model has yet to evaluate the last token
  size_t max_tokens = 0;             // the longest draft that the engine can use; 0 if an earlier drafter has made one
  const Sampler* sampler = nullptr;  // about to sample the token that the draft's first must equal

  // The last token as a run on the target model's back end. Its page tables also cover `max_tokens` further slots.
  Run run;
  double min_probability = 0;  // a draft ends before a token that the drafter gives a lower probability

  std::vector<TokenId> draft;  // the drafter's answer: the tokens that should follow `tokens`, or none
};

// All requests that the next step decodes.
struct DraftBatch {
  std::span<DraftRequest> requests;
  size_t max_tokens = 0;  // the room for new drafts in the step; beyond it, the longest drafts are cut
  // A draft pays only while all of it is accepted with at least this probability. This follows from
  // SpeculationOptions::token_cost and the number of requests; a DraftBudget measures it instead.
  double min_acceptance = 0;
  // Runs the target model's draft pass, if it has one. See StepBatch::hidden_rows.
  std::function<Logits(std::span<const Run> runs, std::span<const float> hidden_rows)> run_draft_pass;
};

struct DraftCounts {
  size_t drafted = 0;  // draft tokens that a step evaluated
  size_t accepted = 0;
};

// A step in which every request decoded.
struct DecodeStep {
  size_t number = 0;     // counts all steps, so a gap means that a prefill came between
  size_t sequences = 1;  // the requests in the step
  double seconds = 0;    // the target model's time, without the time spent drafting
  DraftCounts all;       // of every drafter
  DraftCounts own;       // of the drafter that is told
};

class Drafter {
 public:
  virtual ~Drafter() = default;

  // Allocate per-request state here: a std::bad_alloc from this call only refuses the request, while one from any other
  // call fails the whole engine. The drafter outlives its sessions.
  virtual std::unique_ptr<DraftSession> start_session(CacheOwner owner, size_t prompt_tokens) = 0;

  // Fills in the drafts of as many requests as it likes. Called once before each step that has room for draft tokens.
  virtual void draft(const DraftBatch& batch) = 0;

  // Feedback for adaptive speculation: lets a costly drafter measure whether its drafts save time.
  virtual void record_step(const DecodeStep& /*step*/) {}
};

// In order of preference: a request gets the first draft that is not empty.
using Drafters = std::vector<std::unique_ptr<Drafter>>;

}  // namespace samovar
