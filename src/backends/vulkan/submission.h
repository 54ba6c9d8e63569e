// Batches transfers and recorded command buffers, and submits them to the device's queue together. They take effect in
// the order of the calls.
#pragma once

#include <span>
#include <vector>

#include "backends/vulkan/device.h"

namespace samovar::vulkan {

// Makes all earlier writes visible to all later work, and to the host.
void record_full_barrier(const vk::raii::CommandBuffer& commands);

class Submission {
 public:
  Submission(Device& device, size_t upload_bytes);
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;
  ~Submission();

  // Queues a copy to `to`, and returns host memory that the caller must fill before its next call. If the upload buffer
  // has no room, the work queued so far is finished first.
  std::span<std::byte> upload(Range to);
  size_t largest_upload() const { return uploads_.range.size; }

  // Any two ranges that are passed to copy() or upload() must be equal or disjoint, since hazards are found by
  // comparing their starts.
  void copy(Range from, Range to);
  void clear(Range range);
  // Queues command buffers. All but the last are submitted immediately, and the host does not wait between them.
  void run(std::span<const vk::raii::CommandBuffer> parts);

  // Submits the queued work, without waiting.
  void send();
  // Submits the queued work, and waits until the host can read what was copied to it.
  void finish();

 private:
  void gather();
  const vk::raii::CommandBuffer& commands();
  void end_commands();
  void barrier();
  void await();

  Device& device_;
  vk::raii::CommandPool pool_;
  std::vector<vk::raii::CommandBuffer> buffers_;  // command buffers for transfers
  size_t used_buffers_ = 0;                       // since the last wait
  bool is_recording_ = false;                     // into the last of those
  std::vector<vk::CommandBuffer> unsent_;
  bool has_unfenced_parts_ = false;  // command buffers have been submitted, and no fence follows them yet
  vk::raii::Fence done_;
  Allocation uploads_;
  size_t uploaded_ = 0;
  enum class State { empty, gathering, sent } state_ = State::empty;
  std::vector<Range> read_;  // since the last barrier
  std::vector<Range> written_;
};

}  // namespace samovar::vulkan
