// A GPU that computes nothing and has no memory, and counts what the back end asks of it. It has the shaders' tiles.
#pragma once

#include <algorithm>
#include <vector>

#include "backends/gpu/device.h"
#include "backends/vulkan/shader_kernels.h"

namespace samovar::test {

struct Counts {
  size_t submissions = 0;
  size_t waits = 0;
  size_t recordings = 0;
  size_t allocations = 0;
  size_t idle_allocations = 0;  // made while the device had no work, so that they delay a step
  size_t uploaded_bytes = 0;
  size_t downloaded_bytes = 0;
  gpu::Work work;
  gpu::Work largest_submission;
};

class CountingDriver final : public gpu::Driver {
 public:
  DeviceList list_devices() const override { return {}; }
  std::shared_ptr<gpu::Device> open(const DeviceInfo& /*info*/) const override { return device_; }
  const gpu::Kernels& kernels() const override { return kernels_; }
  std::string kernels_hash() const override { return {}; }

  Counts take_counts() const { return std::exchange(device_->counts, {}); }
  size_t held_bytes() const { return device_->held_bytes; }

 private:
  struct Kernels final : gpu::vulkan::ShaderKernels {
    void pack_panel(const Plan& /*plan*/, const Projection& /*projection*/, size_t /*panel*/,
                    std::span<std::byte> /*out*/, gpu::PackingScratch& /*scratch*/) const override {}
  };

  struct State {
    Counts counts;
    size_t held_bytes = 0;  // in device memory
    bool is_busy = false;
  };

  struct Allocation final : gpu::Allocation {
    State& state;
    std::vector<std::byte> bytes;

    Allocation(State& owner, size_t size, bool is_on_host) : state(owner), bytes(is_on_host ? size : 0) {
      range = {this, 0, size};
      mapped = bytes;
      state.held_bytes += size - bytes.size();
    }
    ~Allocation() override { state.held_bytes -= range.size - bytes.size(); }
  };

  struct Graph final : gpu::Graph {
    gpu::Work work;
    std::vector<double> round_seconds() const override { return {}; }
  };

  struct Recorder final : gpu::Recorder {
    State& state;

    explicit Recorder(State& owner) : state(owner) {}
    std::unique_ptr<gpu::Graph> record(std::span<const gpu::Launches> rounds, bool /*is_timed*/) override {
      ++state.counts.recordings;
      auto graph = std::make_unique<Graph>();
      for (const gpu::Launches& round : rounds) {
        for (const gpu::Launch& launch : round) graph->work = graph->work + launch.work;
      }
      return graph;
    }
  };

  struct Queue final : gpu::Queue {
    State& state;
    gpu::Work unsent;
    bool is_empty = true;

    explicit Queue(State& owner) : state(owner) {}
    void copy(gpu::Range from, gpu::Range to) override {
      if (!from.allocation->mapped.empty()) state.counts.uploaded_bytes += to.size;
      if (!to.allocation->mapped.empty()) state.counts.downloaded_bytes += to.size;
      is_empty = false;
    }
    void fill_with_zeros(gpu::Range /*range*/) override { is_empty = false; }
    void barrier() override {}
    void run(const gpu::Graph& graph) override {
      unsent = unsent + static_cast<const Graph&>(graph).work;
      is_empty = false;
    }
    void submit() override {
      if (std::exchange(is_empty, true)) return;
      Counts& counts = state.counts;
      ++counts.submissions;
      counts.largest_submission = {std::max(counts.largest_submission.bytes, unsent.bytes),
                                   std::max(counts.largest_submission.multiplications, unsent.multiplications)};
      counts.work = counts.work + std::exchange(unsent, {});
      state.is_busy = true;
    }
    void wait() override { state.counts.waits += std::exchange(state.is_busy, false) ? 1 : 0; }
    bool drain() noexcept override { return true; }
  };

  struct Device final : gpu::Device, State {
    std::unique_ptr<gpu::Allocation> allocate(size_t size, Memory where) override {
      ++counts.allocations;
      if (!is_busy) ++counts.idle_allocations;
      return std::make_unique<Allocation>(*this, size, where == Memory::host);
    }
    std::unique_ptr<gpu::Queue> make_queue() override { return std::make_unique<Queue>(*this); }
    std::unique_ptr<gpu::Recorder> make_recorder(const gpu::Program& /*program*/, const gpu::ProgramMemory& /*memory*/,
                                                 ThreadTeam& /*team*/) override {
      return std::make_unique<Recorder>(*this);
    }
  };

  Kernels kernels_;
  std::shared_ptr<Device> device_ = std::make_shared<Device>();
};

}  // namespace samovar::test
