// Keeps a request's reservation in step with what its choices hold: tokens, text, log probabilities, grammar states
// and deltas that have not been sent. What can be foreseen is reserved before the request runs. Any thread may use it.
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
  // The last step of a request's preparation under `heap`, which claims the memory of the replies. Throws a 413 if they
  // are certain not to fit. `reply` is still empty.
  ReplyMemory(std::shared_ptr<Reservation> reservation, const HeapLimit& heap, const GenerationRequest& request,
              const Reply& reply, size_t context);

  // Throws a 413 if the request has outgrown what one may take, and a 503 if others hold what it needs.
  void add(const Delta& delta);

  // The client's thread is done with the delta. `forgets_tokens` says that it has also dropped that choice's tokens.
  void remove(const Delta& delta, bool forgets_tokens);

 private:
  struct Use {
    size_t held() const { return state + tokens + text; }
    size_t planned() const { return std::max(foreseen, held()); }

    size_t foreseen = 0;  // for all of the others, until the choice ends
    size_t state = 0;     // of its grammar
    size_t tokens = 0;    // that it has generated, with their scores
    size_t text = 0;      // with the prompt's scores
  };

  size_t bytes_of_prompt_scores(size_t choice, size_t count) const;
  void set_use(size_t choice, Use use);
  size_t needed() const { return prepared_ + used_ + unsent_; }
  size_t wanted() const;

  const std::shared_ptr<Reservation> reservation_;
  const size_t choices_per_prompt_;
  const size_t bytes_of_rivals_;  // of one scored token
  std::mutex mutex_;
  std::vector<Use> uses_;
  size_t prepared_ = 0;
  size_t most_foreseen_ = 0;
  size_t used_ = 0;     // by all choices
  size_t planned_ = 0;  // the same, but no less for each than was foreseen
  size_t unsent_ = 0;
};

}  // namespace samovar
