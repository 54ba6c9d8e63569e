#include "backends/gpu/submission.h"

#include <algorithm>

#include "backends/gpu/step_tables.h"

namespace samovar::gpu {

Submission::Submission(Device& device, size_t upload_bytes)
    : uploads_(device.allocate(upload_bytes, Device::Memory::host)), queue_(device.make_queue()) {}

void Submission::forget_hazards() {
  read_.clear();
  written_.clear();
}

std::span<std::byte> Submission::upload(Range to) {
  ensure(to.size <= largest_upload(), "an upload fits its buffer");
  if (to.size == 0) return {};
  if (uploaded_ + to.size > largest_upload()) finish();
  const size_t offset = std::exchange(uploaded_, uploaded_ + round_up(to.size, kTransferAlignment));
  copy(uploads_->range.part(offset, to.size), to);
  return uploads_->mapped.subspan(offset, to.size);
}

void Submission::copy(Range from, Range to) {
  if (to.size == 0) return;
  const auto holds = [](const std::vector<Range>& ranges, Range range) {
    return std::ranges::any_of(
        ranges, [&](Range one) { return one.allocation == range.allocation && one.offset == range.offset; });
  };
  if (holds(written_, from) || holds(written_, to) || holds(read_, to)) {
    queue_->barrier();
    forget_hazards();
  }
  queue_->copy(from, to);
  read_.push_back(from);
  written_.push_back(to);
}

void Submission::clear(Range range) {
  queue_->fill_with_zeros(range);
  queue_->barrier();
  forget_hazards();
}

void Submission::run(std::span<const std::unique_ptr<Graph>> graphs) {
  for (const std::unique_ptr<Graph>& graph : graphs) {
    if (graph != graphs.front()) send();
    queue_->run(*graph);
    forget_hazards();
  }
}

void Submission::send() {
  queue_->submit();
  forget_hazards();
}

void Submission::finish() {
  send();
  queue_->wait();
  uploaded_ = 0;
  to_free_.clear();
}

}  // namespace samovar::gpu
