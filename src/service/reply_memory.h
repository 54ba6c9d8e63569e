// Keeps a request's memory reservation in step with what its choices hold: tokens, text, logprobs, grammar states and
// deltas that have not been sent. An estimate is reserved before the request runs. Any thread may use it.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "base/heap.h"
#include "service/memory_budget.h"
#include "service/reply.h"
#include "service/requests.h"

namespace samovar {

class ReplyMemory {
 public:
  // Construct this as the last step of preparing a request under `heap`, while `reply` is still empty. It claims the
  // estimated memory of the reply, and throws a `too_large` RequestError if the reply is certain not to fit.
  ReplyMemory(std::shared_ptr<Reservation> reservation, const HeapLimit& heap, const GenerationRequest& request,
              const Reply& reply, size_t context);

  // Throws a RequestError: `too_large` if the request has outgrown the limit for one request, and `busy` if other
  // requests hold the memory that it needs.
  void add(const Delta& delta);

  // The reader is done with the delta. `forgets_tokens` says that it has also freed the tokens of the delta's choice.
  void remove(const Delta& delta, bool forgets_tokens);

 private:
  // The memory of one choice, in bytes.
  struct Use {
    size_t held() const { return state + tokens + text; }
    size_t planned() const { return std::max(estimate, held()); }

    size_t estimate = 0;  // of the sum of the next three, until the choice ends
    size_t state = 0;     // the grammar's state
    size_t tokens = 0;    // the tokens, with their logprobs
    size_t text = 0;      // the text, and the prompt's logprobs
  };

  size_t bytes_of_prompt_scores(size_t choice, size_t count) const;
  void set_use(size_t choice, Use use);
  size_t needed() const { return prepared_ + used_ + unsent_; }
  size_t wanted() const;

  const std::shared_ptr<Reservation> reservation_;
  const size_t choices_per_prompt_;
  const size_t bytes_of_top_tokens_;  // for the top alternatives of one token
  std::mutex mutex_;
  std::vector<Use> uses_;
  size_t prepared_ = 0;
  size_t max_estimate_ = 0;
  size_t used_ = 0;     // the sum of held() over the choices
  size_t planned_ = 0;  // the sum of planned()
  size_t unsent_ = 0;
};

}  // namespace samovar
