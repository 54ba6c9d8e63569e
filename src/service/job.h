// A Job is one submitted request to the service: the state that the engine thread shares with the thread that reads the
// Stream, called the reader. It has one Task for each choice or embedding input. The tasks' deltas are queued here
// until the reader takes them, so a slow reader never blocks the engine.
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

  // These build the job, before it is submitted. It owns the tools because its ReplyReaders refer to them.
  std::span<const Tool> own_tools(std::vector<Tool> tools) { return tools_ = std::move(tools); }
  void add_choice(const Tokenizer& tokenizer, Generation::Setup setup);
  void add_input(Request request, Pooling pooling);
  size_t task_count() const { return tasks_.size(); }
  void set_reply_memory(std::unique_ptr<ReplyMemory> memory) { memory_ = std::move(memory); }

  // Call this after adding the tasks. The lease is released when the last task ends, however slow the reader is.
  void hold_lease(std::shared_ptr<void> lease);

  // For Pacing::on_demand: a paced job is awaited only from an ask_for_more() until its next delta.
  void enable_pacing() { is_paced_ = true; }

  // For the engine thread.
  std::vector<std::unique_ptr<Task>> take_tasks() { return std::exchange(tasks_, {}); }
  bool is_awaited() const { return !is_paced_ || wants_more_; }
  void fail_out_of_memory() noexcept;  // take_deltas() then throws std::bad_alloc

  // For the reader. The event is set while there are deltas to take, and after a failure.
  const WakeEvent& wakeup() const { return wakeup_; }
  bool ask_for_more();               // returns whether the caller must wake the engine thread
  std::vector<Delta> take_deltas();  // the next batch; throws if memory has run out
  void release_delta(const Delta& delta, bool forgets_tokens);
  std::shared_ptr<void> take_lease();  // null if every task has ended, or it has been taken

  // For any thread.
  TenantId tenant() const { return tenant_; }
  bool is_embedding() const { return is_embedding_; }
  size_t prompt_tokens() const { return prompt_tokens_; }

 private:
  void post(Delta delta);

  TenantId tenant_;
  std::vector<Tool> tools_;
  std::vector<std::unique_ptr<Task>> tasks_;
  bool is_embedding_ = false;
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
