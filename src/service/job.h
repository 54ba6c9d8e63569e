// An order under way: all that the engine's thread and the client's thread share. Deltas wait here until the client's
// thread takes them, so a client that reads slowly never holds up the engine.
#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/descriptor.h"
#include "models/pooling.h"
#include "service/generation.h"
#include "service/reply_memory.h"

namespace samovar {

class Job {
 public:
  explicit Job(TenantId tenant) : tenant_(tenant) {}

  // Before it is submitted. The job keeps the tools that the readers refer to.
  std::span<const Tool> keep(std::vector<Tool> tools) { return tools_ = std::move(tools); }
  void add_choice(const Tokenizer& tokenizer, Generation::Setup setup);
  void add_input(Request request, Pooling pooling);
  size_t task_count() const { return tasks_.size(); }
  void count_in(std::unique_ptr<ReplyMemory> memory) { memory_ = std::move(memory); }

  // The job lets go of its model when its last task ends, however slowly the client reads.
  void hold_lease(std::shared_ptr<void> lease);

  // See Pacing::on_demand. From now on the job is awaited only between ask_for_more() and its next delta.
  void pace() { is_paced_ = true; }

  // For the engine's thread.
  std::vector<std::unique_ptr<Task>> take_tasks() { return std::exchange(tasks_, {}); }
  bool is_awaited() const { return !is_paced_ || wants_more_; }
  void give_up() noexcept;  // for lack of memory; take_deltas() then throws std::bad_alloc

  // For the client's thread. The bell rings while deltas wait.
  const WakeEvent& wakeup() const { return wakeup_; }
  bool ask_for_more();               // returns whether the engine must be woken for that
  std::vector<Delta> take_deltas();  // the next few; it throws if memory has run out
  void note_sent(const Delta& delta, bool forgets_tokens);
  std::shared_ptr<void> take_lease();  // null if every task has ended

  // For any thread.
  TenantId tenant() const { return tenant_; }
  bool pools() const { return pools_; }
  size_t prompt_tokens() const { return prompt_tokens_; }

 private:
  void post(Delta delta);

  TenantId tenant_;
  std::vector<Tool> tools_;
  std::vector<std::unique_ptr<Task>> tasks_;
  bool pools_ = false;
  size_t prompt_tokens_ = 0;
  bool is_paced_ = false;
  std::atomic<bool> wants_more_ = false;
  WakeEvent wakeup_;
  std::mutex mutex_;
  std::deque<Delta> deltas_;
  std::unique_ptr<ReplyMemory> memory_;  // may be null
  std::exception_ptr failure_;
  size_t running_tasks_ = 0;
  std::shared_ptr<void> lease_;
};

}  // namespace samovar
