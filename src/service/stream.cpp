#include "service/stream.h"

#include <utility>

namespace samovar {
namespace {

void throw_if_failed(const Delta& delta) {
  if (!delta.finish || delta.finish->outcome.error.empty()) return;
  const Outcome& outcome = delta.finish->outcome;
  if (outcome.lacked_memory) throw std::bad_alloc();
  using Kind = RequestError::Kind;
  throw RequestError(outcome.ending == Ending::failed ? Kind::failed : Kind::invalid, outcome.error);
}

}  // namespace

Stream::Stream(EngineThread& engine, std::shared_ptr<Job> job, Reply reply, std::function<void(const Reply&)> on_finish,
               EngineThread::Admission admission)
    : engine_(engine),
      job_(std::move(job)),
      reply_(std::move(reply)),
      on_finish_(std::move(on_finish)),
      unfinished_(reply_.choices.size()) {
  engine_.submit(job_, admission);
}

void Stream::read(const std::function<void(const Delta&)>& on_delta, const std::function<bool()>& is_cancelled) {
  const auto cancel_if_asked = [&] {
    if (is_cancelled && is_cancelled()) cancel();
  };
  while (!is_finished()) {
    cancel_if_asked();
    wait_for_any({ask_for_more().awaited()},
                 is_cancelled ? Clock::now() + kCancellationPollInterval : Clock::time_point::max());
    while (const Delta* delta = next()) {
      on_delta(*delta);
      cancel_if_asked();
    }
  }
}

const WakeEvent& Stream::ask_for_more() {
  // Only a paced job needs the engine woken. A paced engine is in no pool, so it exists even if the lease is gone.
  if (job_->ask_for_more()) engine_.wake();
  return job_->wakeup();
}

void Stream::release_last_delta() {
  if (returned_ == 0) return;
  const Delta& delta = deltas_[returned_ - 1];
  const bool forgets_tokens = forgets_tokens_ && delta.finish && !is_finished();
  if (forgets_tokens) reply_.forget_tokens(delta.choice);
  job_->release_delta(delta, forgets_tokens);
}

// Returns null once after each batch of deltas, so that the caller can flush its output.
Delta* Stream::next() {
  release_last_delta();
  if (returned_ == 0) deltas_ = job_->take_deltas();
  if (returned_ == deltas_.size()) {
    deltas_.clear();
    returned_ = 0;
    return nullptr;
  }
  Delta& delta = deltas_[returned_++];
  throw_if_failed(delta);
  reply_.add(delta);
  if (delta.finish && --unfinished_ == 0 && on_finish_) on_finish_(reply_);
  return &delta;
}

void Stream::cancel() noexcept {
  if (const std::shared_ptr<void> lease = job_->take_lease()) engine_.cancel(job_);
}

}  // namespace samovar
