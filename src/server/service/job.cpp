#include "server/service/job.h"

#include <utility>

#include "server/service/pooled_input.h"

namespace samovar::server {

void Job::add_choice(const Tokenizer& tokenizer, Generation::Setup setup) {
  setup.choice = tasks_.size();
  prompt_tokens_ = std::max(prompt_tokens_, setup.request.prompt.size());
  tasks_.push_back(
      std::make_unique<Generation>(tokenizer, std::move(setup), [this](Delta delta) { post(std::move(delta)); }));
}

void Job::add_input(Request request, Pooling pooling) {
  pools_ = true;
  prompt_tokens_ = std::max(prompt_tokens_, request.prompt.size());
  tasks_.push_back(std::make_unique<PooledInput>(tasks_.size(), std::move(request), pooling,
                                                 [this](Delta delta) { post(std::move(delta)); }));
}

void Job::post(Delta delta) {
  const std::lock_guard lock(mutex_);
  if (deltas_.empty()) bell_.ring();
  deltas_.push_back(std::move(delta));
}

void Job::give_up() noexcept {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_given_up_, true)) bell_.ring();
}

std::vector<Delta> Job::take_deltas() {
  const std::lock_guard lock(mutex_);
  if (is_given_up_) throw std::bad_alloc();
  bell_.silence();
  return std::exchange(deltas_, {});
}

}  // namespace samovar::server
