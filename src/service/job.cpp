#include "service/job.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "service/pooled_input.h"

namespace samovar {

void Job::add_choice(const Tokenizer& tokenizer, Generation::Setup setup) {
  setup.choice = tasks_.size();
  prompt_tokens_ = std::max(prompt_tokens_, setup.request.prompt.size());
  tasks_.push_back(
      std::make_unique<Generation>(tokenizer, std::move(setup), [this](Delta delta) { post(std::move(delta)); }));
}

void Job::add_input(Request request, Pooling pooling) {
  is_embedding_ = true;
  prompt_tokens_ = std::max(prompt_tokens_, request.prompt.size());
  tasks_.push_back(std::make_unique<PooledInput>(tasks_.size(), std::move(request), pooling,
                                                 [this](Delta delta) { post(std::move(delta)); }));
}

void Job::hold_lease(std::shared_ptr<void> lease) {
  lease_ = std::move(lease);
  running_tasks_ = tasks_.size();
}

std::shared_ptr<void> Job::take_lease() {
  const std::lock_guard lock(mutex_);
  return std::move(lease_);
}

void Job::post(Delta delta) {
  std::shared_ptr<void> lease;  // declared first, so that it is released after the mutex
  const std::lock_guard lock(mutex_);
  wants_more_ = false;
  if (delta.finish && lease_ && --running_tasks_ == 0) lease = std::move(lease_);
  if (failure_) {
    // Throwing makes the engine end this choice. The reader may be blocked in sending, and unable to cancel it.
    if (delta.token && !delta.finish) throw std::bad_alloc();
    return;
  }
  if (deltas_.empty()) wakeup_.set();
  try {
    if (memory_) memory_->add(delta);
    deltas_.push_back(std::move(delta));
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
}

void Job::fail_out_of_memory() noexcept {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::make_exception_ptr(std::bad_alloc());
  wakeup_.set();
}

bool Job::ask_for_more() {
  if (!is_paced_) return false;
  const std::lock_guard lock(mutex_);
  wants_more_ = deltas_.empty();
  return wants_more_;
}

std::vector<Delta> Job::take_deltas() {
  constexpr size_t kMaxDeltasPerBatch = 64;  // so that a backlog is freed while it is being sent
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  const auto end = deltas_.begin() + static_cast<ptrdiff_t>(std::min(deltas_.size(), kMaxDeltasPerBatch));
  std::vector<Delta> taken(std::make_move_iterator(deltas_.begin()), std::make_move_iterator(end));
  deltas_.erase(deltas_.begin(), end);
  if (deltas_.empty()) wakeup_.reset();
  return taken;
}

void Job::release_delta(const Delta& delta, bool forgets_tokens) {
  if (memory_) memory_->remove(delta, forgets_tokens);
}

}  // namespace samovar
