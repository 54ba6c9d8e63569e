#include "backends/vulkan/vulkan_backend.h"

#include <algorithm>

#include "backends/vulkan/command_buffer_cache.h"
#include "backends/vulkan/page_slabs.h"
#include "backends/vulkan/step_tables.h"
#include "base/remedy.h"

namespace samovar::vulkan {
namespace {

const char* without_gpu() { return remedy("use --device none", "set 'device' to \"none\""); }

constexpr size_t kBatchBytes = 32 * kMiB;  // of pages or weights in one transfer
constexpr size_t kMinRowsForThreads = 32;  // fewer rows are computed faster than the thread team wakes
constexpr size_t kMaxSlabs = 1024;         // for each group; drivers allow 4096 allocations

// The sizes of the transfer buffers in host memory.
struct HostBytes {
  size_t pages;
  size_t uploads;
  size_t downloads;

  explicit HostBytes(const Program& program) : downloads(std::max(program.download_bytes, kTransferAlignment)) {
    pages = std::max({kBatchBytes, program.page_bytes.full, program.page_bytes.window, program.page_bytes.state});
    uploads = pages + program.upload_bytes;
  }
};

size_t slab_bytes(const Program& program, const BackendLimits& limits, const VulkanOptions& options, Group group) {
  const size_t pool =
      PerGroup<size_t>{limits.pages, limits.window_pages, limits.states}[group] * program.page_bytes[group];
  return std::min(std::max(options.slab_bytes, pool / kMaxSlabs + program.page_bytes[group]), pool);
}

BackendFailure failure_of(const vk::SystemError& error, const DeviceInfo& device, Device* opened) {
  if (opened != nullptr && error.code() == vk::Result::eErrorDeviceLost) opened->note_loss();
  const std::string name = fmt::format("{} ({})", device.name(), device.model);
  if (error.code() == vk::Result::eErrorOutOfDeviceMemory || error.code() == vk::Result::eErrorOutOfHostMemory)
    return BackendFailure{name + " has run out of memory. Close what else uses it, or lower " +
                          remedy("-ngl, -c or --cache-ram.", "'gpu_layers' or 'context'.")};
  if (error.code() == vk::Result::eErrorDeviceLost)
    return BackendFailure{name + " was lost, as when its driver resets it. Try again, or " + without_gpu() + "."};
  return BackendFailure{
      fmt::format("{} has failed ({}). Update its driver, or {}.", name, error.what(), without_gpu())};
}

Program runnable_program(const Plan& plan, const BackendLimits& limits, const VulkanOptions& options) {
  Program program = compile(plan, limits, options);
  if (!program.unsupported_ops.empty())
    fail("{} cannot run this model: {}. Instead, {}.", options.device.name(), program.unsupported_ops.begin()->second,
         without_gpu());
  return program;
}

class VulkanBackend final : public PartitionBackend {
 public:
  VulkanBackend(const Plan& plan, const BackendLimits& limits, const VulkanOptions& options,
                std::shared_ptr<Device> device)
      : plan_(plan),
        limits_(limits),
        info_(options.device),
        team_(options.team ? options.team : std::make_shared<ThreadTeam>(1)),
        readers_(team_->size()),
        program_(runnable_program(plan, limits, options)),
        tables_(plan, program_, limits_, options.min_prefill_tokens,
                [this](Group group, PageId page) { return pages_[group]->page(page).address; }),
        device_(std::move(device)),
        memory_(program_, *device_, info_.largest_allocation),
        downloads_(device_->allocate(HostBytes(program_).downloads, Device::Memory::host)),
        exports_(device_->allocate(HostBytes(program_).pages, Device::Memory::host)),
        command_buffers_(program_, memory_, *device_, *team_, options.profile),
        submission_(*device_, HostBytes(program_).uploads) {
    for (const Group group : kGroups)
      pages_[group].emplace(*device_, submission_, program_.page_bytes[group],
                            slab_bytes(program_, limits, options, group));
    load_weights(plan, program_, memory_, submission_, *team_, options);
  }

  void begin(const StepBatch& batch) override {
    guard([&] {
      exported_.clear();
      command_buffers_.trim();
      tables_.fill(batch);
      for (size_t i = 0; i < index_of(BufferId::nothing); ++i) {
        const std::span<const std::byte> table = tables_.bytes(id_at<BufferId>(i));
        std::ranges::copy(table, submission_.upload(memory_.buffers[i].part(0, table.size())).begin());
      }
      if (const StepShape shape = tables_.replay_shape(); shape.counts[kReplays] > 0)
        submission_.run(command_buffers_.get(program_.replay_stages, shape));
      for (const PageCopy& copy : batch.copies) {
        if (copy.from != copy.to)
          submission_.copy(pages_[copy.group]->page(copy.from), pages_[copy.group]->page(copy.to));
      }
    });
  }

  void run_split(size_t index, float* staging) override {
    guard([&] {
      const DeviceSplit& split = program_.splits[index];
      for (const RowTransfer& rows : split.uploads) upload(rows, staging);
      submission_.run(command_buffers_.get(split.stages, tables_.shape()));
      size_t offset = 0;
      for (const RowTransfer& rows : split.downloads) {
        const Range from = range_of(rows);
        submission_.copy(from, downloads_.range.part(std::exchange(offset, offset + from.size), from.size));
      }
      if (staging == nullptr) return submission_.send();
      submission_.finish();
      write_staging(split, staging);
    });
  }

  Logits wait() override {
    guard([&] {
      submission_.finish();
      command_buffers_.collect_times();
    });
    return {downloaded(), row_stride(plan_.output_width()), plan_.output_width()};
  }

  void discard(Group group, PageId page) override {
    try {
      guard([&] { pages_[group]->discard(page); });
    } catch (const BackendFailure&) {
      return;  // the next call reports it
    }
  }

  size_t page_bytes(Group group) const override { return program_.page_bytes[group]; }

  void expect_exports(std::span<const GroupPage> pages) override { expected_.assign(pages.begin(), pages.end()); }

  void export_page(Group group, PageId page, size_t slot_count, std::span<std::byte> bytes) override {
    guard([&] {
      const GroupPage wanted{group, page};
      if (std::ranges::count(exported_, wanted, &Export::page) == 0) fetch_from(wanted);
      std::copy_n(exports_.mapped.data() + std::ranges::find(exported_, wanted, &Export::page)->offset, bytes.size(),
                  bytes.begin());
    });
    for (const std::optional<KvCacheLayout>& layout : program_.kv_caches) {
      if (layout && layout->group == group) blank(*layout, bytes, slot_count);
    }
  }

  // The upload is submitted with the next step.
  void import_page(Group group, PageId page, std::span<const std::byte> bytes) override {
    guard([&] {
      exported_.clear();
      std::ranges::copy(bytes, submission_.upload(pages_[group]->page(page)).begin());
    });
  }

 private:
  struct Export {
    GroupPage page;
    size_t offset;
  };

  // Runs `work`, and turns a Vulkan error into a BackendFailure. After one failure, every later call throws it again.
  template <class Work>
  void guard(Work work) {
    if (failure_) throw BackendFailure(*failure_);
    try {
      work();
    } catch (const vk::SystemError& error) {
      throw BackendFailure(failure_.emplace(failure_of(error, info_, device_.get()).what()));
    }
  }

  const float* downloaded() const { return reinterpret_cast<const float*>(downloads_.mapped.data()); }

  Range range_of(const RowTransfer& rows) const {
    return memory_[rows.buffer].part(0,
                                     tables_.sources(rows.count_index).size() * row_stride(rows.width) * sizeof(float));
  }

  // Computes rows on the host, straight into the upload buffer: embeddings, RoPE angles, or another back end's results.
  void upload(const RowTransfer& rows, const float* staging) {
    auto* first = reinterpret_cast<float*>(submission_.upload(range_of(rows)).data());
    const std::span<const RowSource> sources = tables_.sources(rows.count_index);
    const auto make_row = [&](size_t member, size_t index) {
      const std::span row(first + index * row_stride(rows.width), rows.width);
      const RowSource& source = sources[index];
      const Run& run = *source.run;
      if (const auto* embed = std::get_if<ops::Embed>(&rows.what)) {
        const std::optional<size_t> found = table_row(plan_, *embed, run, source.slot);
        if (found) {
          readers_[member].decode(plan_[embed->table], *found, row);
        } else {
          std::fill(row.begin(), row.end(), 0.F);
        }
      } else if (const auto* table = std::get_if<RopeId>(&rows.what)) {
        plan_[*table].write_angles(source.slot + run.position_offset, limits_.context, row.data());
      } else {
        std::copy_n(staging + place_in_staging(rows, source), rows.width, row.begin());
      }
    };
    if (sources.size() >= kMinRowsForThreads) return team_->for_each(sources.size(), make_row);
    for (size_t index = 0; index < sources.size(); ++index) make_row(0, index);
  }

  void write_staging(const DeviceSplit& split, float* staging) const {
    const float* row = downloaded();
    for (const RowTransfer& rows : split.downloads) {
      if (!std::holds_alternative<BoundaryTensor>(rows.what)) return;
      for (const RowSource& source : tables_.sources(rows.count_index))
        std::copy_n(std::exchange(row, row + row_stride(rows.width)), rows.width,
                    staging + place_in_staging(rows, source));
    }
  }

  size_t place_in_staging(const RowTransfer& rows, const RowSource& source) const {
    return source.token * program_.staging_width + std::get<BoundaryTensor>(rows.what).offset;
  }

  // Downloads the page, and as many of the pages that are expected after it as fit into exports_.
  void fetch_from(GroupPage first) {
    expected_.erase(expected_.begin(), std::ranges::find(expected_, first));
    if (expected_.empty()) expected_.push_back(first);
    exported_.clear();
    size_t offset = 0;
    for (const GroupPage& next : expected_) {
      const size_t size = page_bytes(next.group);
      if (offset + size > exports_.range.size) break;
      submission_.copy(pages_[next.group]->page(next.page), exports_.range.part(offset, size));
      exported_.push_back({next, std::exchange(offset, offset + size)});
    }
    submission_.finish();
  }

  const Plan& plan_;
  const BackendLimits limits_;
  const DeviceInfo info_;
  std::shared_ptr<ThreadTeam> team_;
  std::vector<WeightReader> readers_;  // one for each thread of the team
  const Program program_;
  StepTables tables_;
  std::vector<GroupPage> expected_;
  std::vector<Export> exported_;  // pages whose copy in exports_ is still current
  std::optional<std::string> failure_;

  std::shared_ptr<Device> device_;
  ProgramMemory memory_;
  Allocation downloads_;
  Allocation exports_;
  CommandBufferCache command_buffers_;
  PerGroup<std::optional<PageSlabs>> pages_;
  Submission submission_;  // destroyed first, and waits until the device has finished with the other members
};

}  // namespace
}  // namespace samovar::vulkan

namespace samovar {

VulkanFootprint vulkan_footprint(const Plan& plan, const BackendLimits& limits, const VulkanOptions& options) {
  const vulkan::Program program = vulkan::compile(plan, limits, options);
  const vulkan::HostBytes host(program);
  VulkanFootprint footprint{{.page = program.page_bytes}, host.pages + host.uploads + host.downloads};
  for (const vulkan::BufferPlan& buffer : program.buffers) {
    const bool is_scratch = std::holds_alternative<std::monostate>(buffer.content);
    (is_scratch ? footprint.device.scratch : footprint.device.weights) += vulkan::bytes_on_device(buffer);
  }
  // Each group's last slab may be nearly empty.
  for (const Group group : kGroups) footprint.device.scratch += program.page_bytes[group] > 0 ? options.slab_bytes : 0;
  return footprint;
}

std::map<size_t, std::string> vulkan_unsupported_ops(const Plan& plan, const BackendLimits& limits,
                                                     const VulkanOptions& options) {
  return vulkan::compile(plan, limits, options).unsupported_ops;
}

std::unique_ptr<PartitionBackend> make_vulkan_backend(const Plan& plan, const BackendLimits& limits,
                                                      const VulkanOptions& options) {
  std::shared_ptr<vulkan::Device> device;
  try {
    device = vulkan::Device::open(options.device);
    return std::make_unique<vulkan::VulkanBackend>(plan, limits, options, device);
  } catch (const vk::SystemError& error) {
    throw vulkan::failure_of(error, options.device, device.get());
  }
}

}  // namespace samovar
