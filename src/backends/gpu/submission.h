// Gathers transfers and graphs, and submits them to the device's queue together. They take effect in the order of the
// calls.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/device.h"

namespace samovar::gpu {

class Submission {
 public:
  Submission(Device& device, size_t upload_bytes);

  // Queues a copy to `to`, and returns host memory that the caller must fill before its next call. If the upload buffer
  // has no room, the work queued so far is finished first.
  std::span<std::byte> upload(Range to);
  size_t largest_upload() const { return uploads_->range.size; }

  // Any two ranges that are passed to copy() or upload() must be equal or disjoint, since hazards are found by
  // comparing their starts.
  void copy(Range from, Range to);
  void clear(Range range);
  // Each graph but the last ends a submission.
  void run(std::span<const std::unique_ptr<Graph>> graphs);

  // Frees the memory once the work that is queued so far has finished.
  void free_later(std::unique_ptr<Allocation> memory) { to_free_.push_back(std::move(memory)); }
  bool has_memory_to_free() const { return !to_free_.empty(); }

  // Submits the queued work, without waiting for it.
  void send();
  // Submits the queued work, and waits until the host can read what was copied to it.
  void finish();
  bool drain() noexcept { return queue_->drain(); }

 private:
  void forget_hazards();

  std::unique_ptr<Allocation> uploads_;
  size_t uploaded_ = 0;
  std::vector<Range> read_;  // since the last barrier
  std::vector<Range> written_;
  std::vector<std::unique_ptr<Allocation>> to_free_;
  std::unique_ptr<Queue> queue_;  // destroyed first, and waits until the device has finished with the memory above
};

}  // namespace samovar::gpu
