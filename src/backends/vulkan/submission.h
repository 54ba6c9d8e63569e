// Gathers transfers and recorded commands, and sends them to the device together. They take effect in order.
#pragma once

#include <span>
#include <vector>

#include "backends/vulkan/device.h"

namespace samovar::vulkan {

// Later work sees all that earlier work has written.
void record_full_barrier(const vk::raii::CommandBuffer& commands);

class Submission {
 public:
  Submission(Device& device, size_t upload_bytes);
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;
  ~Submission();

  // Fill the result before the next call. If there is no room for it, what has been gathered is finished first.
  std::span<std::byte> upload(Range to);
  size_t largest_upload() const { return uploads_.range.size; }

  // Two ranges must be the same, or lie apart.
  void copy(Range from, Range to);
  void clear(Range range);
  // Each part but the last is sent at once, and the host does not wait between them.
  void run(std::span<const vk::raii::CommandBuffer> parts);

  void send();
  // Sends, and waits until the host can read what was copied to it.
  void finish();

 private:
  void gather();
  const vk::raii::CommandBuffer& commands();
  void end_commands();
  void barrier();
  void await();

  Device& device_;
  vk::raii::CommandPool pool_;
  std::vector<vk::raii::CommandBuffer> buffers_;  // for transfers
  size_t used_buffers_ = 0;                       // since the last wait
  bool is_recording_ = false;                     // into the last of those
  std::vector<vk::CommandBuffer> unsent_;
  bool has_unfenced_parts_ = false;  // they have been sent, and no fence follows them yet
  vk::raii::Fence done_;
  Allocation uploads_;
  size_t uploaded_ = 0;
  enum class State { empty, gathering, sent } state_ = State::empty;
  std::vector<Range> read_;  // since the last barrier
  std::vector<Range> written_;
};

}  // namespace samovar::vulkan
