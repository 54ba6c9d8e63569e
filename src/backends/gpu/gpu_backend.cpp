#include "backends/gpu/gpu_backend.h"

#include <algorithm>
#include <thread>

#include "backends/gpu/communicator.h"
#include "backends/gpu/failures.h"
#include "backends/gpu/graph_cache.h"
#include "backends/gpu/loading.h"
#include "backends/gpu/page_slabs.h"
#include "backends/gpu/step_tables.h"

namespace samovar::gpu {
namespace {

constexpr size_t kBatchBytes = 32 * kMiB;  // of pages or weights in one transfer
constexpr size_t kMinRowsForThreads = 32;  // fewer rows are computed faster than the thread team wakes
constexpr size_t kMinSlabBytes = 16 * kMiB;
constexpr size_t kSlabsInMemory = 1024;  // Vulkan's drivers may allow only 4096 allocations

// The sizes of the transfer buffers in host memory.
struct HostBytes {
  size_t pages;
  size_t uploads;
  size_t downloads;

  explicit HostBytes(const Program& program) : downloads(std::max(program.download_bytes, kTransferAlignment)) {
    pages = std::max({kBatchBytes, program.page_bytes.full, program.page_bytes.window, program.page_bytes.state});
    uploads = pages + program.upload_bytes;
    for (const BufferPlan& buffer : program.buffers) {
      if (const auto* matrices = std::get_if<Matrices>(&buffer.content))
        uploads = std::max(uploads, matrices->packing.panel_bytes);
    }
  }
};

// The pages that are kept ready: as many as a step of one prompt takes.
size_t spare_pages(const BackendLimits& limits, Group group) {
  return group == Group::state ? 1 : divide_up(limits.rows, kPageTokens);
}

// A slab may be up to three times as large as is wanted, if the driver then wastes less by rounding it up.
size_t slab_pages(const GpuOptions& options, size_t page_bytes) {
  const size_t wanted = std::max<size_t>(options.device.memory / kSlabsInMemory, kMinSlabBytes);
  const size_t fewest = std::max<size_t>(options.slab_bytes.value_or(wanted) / page_bytes, 1);
  const auto bytes_for_each = [&](size_t pages) {
    return round_up(pages * page_bytes, options.device.allocation_unit) / pages;
  };
  size_t best = fewest;
  for (size_t pages = fewest; !options.slab_bytes && pages * page_bytes <= 3 * wanted; ++pages) {
    if (bytes_for_each(pages) < bytes_for_each(best)) best = pages;
    if (bytes_for_each(best) == page_bytes) break;
  }
  return best;
}

size_t slab_bytes(const GpuOptions& options, size_t page_bytes) {
  return round_up(slab_pages(options, page_bytes) * page_bytes, options.device.allocation_unit);
}

SlabSizes slab_sizes(const Program& program, const BackendLimits& limits, const GpuOptions& options, Group group) {
  const size_t page_bytes = program.page_bytes[group];
  const size_t max_pages = PerGroup<size_t>{limits.pages, limits.window_pages, limits.states}[group];
  const size_t wanted = page_bytes > 0 ? slab_pages(options, page_bytes) : 1;
  return {page_bytes, std::max<size_t>(std::min(wanted, max_pages), 1), spare_pages(limits, group), max_pages};
}

Program runnable_program(const Plan& plan, const BackendLimits& limits, const GpuOptions& options) {
  Program program = compile(plan, limits, options);
  if (!program.unsupported_ops.empty())
    fail("{} cannot run this model: {}. Instead, {}.", options.device.name(), program.unsupported_ops.begin()->second,
         without_gpu());
  return program;
}

// Everything that a back end holds on its device.
struct Resources {
  std::shared_ptr<Device> device;
  std::shared_ptr<Communicator> communicator;
  ProgramMemory memory;
  std::unique_ptr<Allocation> downloads;
  std::unique_ptr<Allocation> exports;
  GraphCache graphs;
  std::vector<PageSlabs> slabs;  // by Group
  Submission submission;         // destroyed first, and waits until the device has finished with the other members

  Resources(const Program& program, const BackendLimits& limits, const GpuOptions& options, ThreadTeam& team)
      : device(options.driver->open(options.device)),
        communicator(options.communicator),
        memory(program, *device, options.device.largest_allocation),
        downloads(device->allocate(HostBytes(program).downloads, Device::Memory::host)),
        exports(device->allocate(HostBytes(program).pages, Device::Memory::host)),
        graphs(program, device->make_recorder(program, memory, team), options),
        submission(*device, HostBytes(program).uploads) {
    for (const Group group : kGroups)
      slabs.emplace_back(*device, submission, slab_sizes(program, limits, options, group));
  }

  Range page(Group group, PageId id) { return slabs[index_of(group)].page(id); }
};

// Memory that a hung device may still use cannot be freed. A thread of its own then waits until the driver has reset
// the device, so that the rest of the process goes on.
struct ResourcesDeleter {
  void operator()(Resources* resources) const noexcept {
    if (resources->submission.drain()) return delete resources;
    try {
      std::thread([resources] { delete resources; }).detach();
    } catch (const std::exception&) {
      return;  // the memory is freed when the process ends
    }
  }
};

class GpuBackend final : public PartitionBackend {
 public:
  GpuBackend(const Plan& plan, const BackendLimits& limits, const GpuOptions& options)
      : plan_(plan),
        limits_(limits),
        team_(options.team ? options.team : std::make_shared<ThreadTeam>(1)),
        readers_(team_->size()),
        program_(runnable_program(plan, limits, options)),
        tables_(plan, program_, limits_, options.min_prefill_tokens,
                [this](Group group, PageId page) { return gpu_->page(group, page).address; }),
        gpu_(new Resources(program_, limits, options, *team_)),
        submission_(gpu_->submission) {
    load_weights(plan, program_, gpu_->memory, submission_, *team_, options);
  }

  void begin(const StepBatch& batch) override {
    guard([&] {
      exported_.clear();
      gpu_->graphs.trim();
      pass_ = pass_of(batch);
      hidden_inputs_ = batch.hidden_rows;
      tables_.fill(batch);
      for (size_t i = 0; i < index_of(BufferId::nothing); ++i) {
        const std::span<const std::byte> table = tables_.bytes(id_at<BufferId>(i));
        std::ranges::copy(table, submission_.upload(gpu_->memory.buffers[i].part(0, table.size())).begin());
      }
      if (const StepShape shape = tables_.replay_shape(); shape.counts[kReplays] > 0)
        submission_.run(gpu_->graphs.get(program_.replay_stages, shape));
      for (const PageCopy& copy : batch.copies) {
        if (copy.from != copy.to) submission_.copy(gpu_->page(copy.group, copy.from), gpu_->page(copy.group, copy.to));
      }
    });
  }

  void run_split(size_t index, float* staging) override {
    guard([&] {
      const DeviceSplit& split = program_.splits[index];
      for (const RowTransfer& rows : split.uploads) upload(rows, staging);
      const std::span<const std::unique_ptr<Graph>> graphs = gpu_->graphs.get(split.stages, tables_.shape());
      if (gpu_->communicator) {
        gpu_->communicator->launch_together([&] { launch(split, graphs); });
      } else {
        launch(split, graphs);
      }
      for (PageSlabs& slabs : gpu_->slabs) slabs.allocate_ahead();
      if (staging == nullptr) return;
      submission_.finish();
      write_staging(split, staging);
    });
  }

  Logits wait() override {
    guard([&] {
      submission_.finish();
      if (gpu_->communicator) gpu_->communicator->check();
      gpu_->graphs.collect_times();
    });
    Logits logits{downloaded(), row_stride(plan_.output_width(pass_)), plan_.output_width(pass_)};
    if (tables_.selects_top())
      logits = {downloaded(), 2 * kTopLogits, kTopLogits, reinterpret_cast<const TokenId*>(downloaded() + kTopLogits)};
    logits.hidden = downloaded() + hidden_offset_ / sizeof(float);
    logits.hidden_stride = row_stride(plan_.hidden_width());
    return logits;
  }

  void discard(Group group, PageId page) override {
    try {
      guard([&] { gpu_->slabs[index_of(group)].discard(page); });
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
      const size_t offset = std::ranges::find(exported_, wanted, &Export::page)->offset;
      std::ranges::copy(gpu_->exports->mapped.subspan(offset, bytes.size()), bytes.begin());
    });
    for (const std::optional<KvCacheLayout>& layout : program_.kv_caches) {
      if (layout && layout->group == group) blank(*layout, bytes, slot_count);
    }
  }

  // The upload is submitted with the next step.
  void import_page(Group group, PageId page, std::span<const std::byte> bytes) override {
    guard([&] {
      exported_.clear();
      std::ranges::copy(bytes, submission_.upload(gpu_->page(group, page)).begin());
    });
  }

 private:
  struct Export {
    GroupPage page;
    size_t offset;
  };

  // Runs `work`. After one failure, every later call throws it again.
  template <class Action>
  void guard(Action work) {
    if (failure_) throw BackendFailure(*failure_);
    try {
      work();
    } catch (const BackendFailure& failure) {
      if (gpu_->communicator) gpu_->communicator->abort(failure.what());
      failure_ = failure.what();
      throw;
    }
  }

  void launch(const DeviceSplit& split, std::span<const std::unique_ptr<Graph>> graphs) {
    submission_.run(graphs);
    size_t offset = 0;
    for (const RowTransfer& rows : split.downloads) {
      const auto* logits = std::get_if<RowTransfer::Logits>(&rows.what);
      if (logits != nullptr && logits->are_top != tables_.selects_top()) continue;
      if (std::holds_alternative<RowTransfer::Hidden>(rows.what)) hidden_offset_ = offset;
      const Range from = range_of(rows);
      submission_.copy(from, gpu_->downloads->range.part(std::exchange(offset, offset + from.size), from.size));
    }
    submission_.send();
  }

  const float* downloaded() const { return reinterpret_cast<const float*>(gpu_->downloads->mapped.data()); }

  Range range_of(const RowTransfer& rows) const {
    return gpu_->memory[rows.buffer].part(0, tables_.sources(rows).size() * float_row_bytes(rows.width));
  }

  // Writes rows straight into the upload buffer: hidden rows, media rows, another back end's results, or the host's
  // embeddings.
  void upload(const RowTransfer& rows, const float* staging) {
    auto* first = reinterpret_cast<float*>(submission_.upload(range_of(rows)).data());
    const std::span<const RowSource> sources = tables_.sources(rows);
    const auto* embed = std::get_if<ops::Embed>(&rows.what);
    const auto make_row = [&](size_t member, size_t index) {
      const std::span row(first + index * row_stride(rows.width), rows.width);
      const RowSource& source = sources[index];
      if (std::holds_alternative<RowTransfer::Hidden>(rows.what)) {
        std::copy_n(&hidden_inputs_[source.token * rows.width], rows.width, row.begin());
      } else if (const auto* read = std::get_if<ops::ReadMedia>(&rows.what)) {
        std::copy_n(media_row(plan_, *source.run, source.slot) + read->first_column, rows.width, row.begin());
      } else if (embed == nullptr) {
        std::copy_n(staging + place_in_staging(rows, source), rows.width, row.begin());
      } else if (const std::optional<size_t> found = table_row(plan_, *embed, *source.run, source.slot)) {
        readers_[member].decode(plan_[embed->table], *found, row);
      } else {
        std::fill(row.begin(), row.end(), 0.F);
      }
    };
    if (sources.size() >= kMinRowsForThreads) return team_->for_each(sources.size(), make_row);
    for (size_t index = 0; index < sources.size(); ++index) make_row(0, index);
  }

  void write_staging(const DeviceSplit& split, float* staging) const {
    const float* row = downloaded();
    for (const RowTransfer& rows : split.downloads) {
      if (!std::holds_alternative<BoundaryTensor>(rows.what)) return;
      for (const RowSource& source : tables_.sources(rows))
        std::copy_n(std::exchange(row, row + row_stride(rows.width)), rows.width,
                    staging + place_in_staging(rows, source));
    }
  }

  size_t place_in_staging(const RowTransfer& rows, const RowSource& source) const {
    return source.token * program_.staging_width + std::get<BoundaryTensor>(rows.what).offset;
  }

  // Downloads the page, and as many of the pages that are expected after it as fit the buffer.
  void fetch_from(GroupPage first) {
    expected_.erase(expected_.begin(), std::ranges::find(expected_, first));
    if (expected_.empty()) expected_.push_back(first);
    exported_.clear();
    size_t offset = 0;
    for (const GroupPage& next : expected_) {
      const size_t size = page_bytes(next.group);
      if (offset + size > gpu_->exports->range.size) break;
      submission_.copy(gpu_->page(next.group, next.page), gpu_->exports->range.part(offset, size));
      exported_.push_back({next, std::exchange(offset, offset + size)});
    }
    submission_.finish();
  }

  const Plan& plan_;
  const BackendLimits limits_;
  std::shared_ptr<ThreadTeam> team_;
  std::vector<WeightReader> readers_;  // one for each thread of the team
  const Program program_;
  StepTables tables_;
  Pass pass_ = Pass::model;
  std::span<const float> hidden_inputs_;
  size_t hidden_offset_ = 0;  // of the step's hidden rows in the download buffer, in bytes
  std::vector<GroupPage> expected_;
  std::vector<Export> exported_;  // pages whose copy in the host's buffer is still current
  std::optional<std::string> failure_;
  std::unique_ptr<Resources, ResourcesDeleter> gpu_;
  Submission& submission_;
};

}  // namespace
}  // namespace samovar::gpu

namespace samovar {

GpuFootprint gpu_footprint(const Plan& plan, const BackendLimits& limits, const GpuOptions& options) {
  const gpu::Program program = gpu::compile(plan, limits, options);
  const gpu::HostBytes host(program);
  GpuFootprint footprint{{.page = program.page_bytes}, host.pages + host.uploads + host.downloads};
  for (const gpu::BufferPlan& buffer : program.buffers) {
    const bool is_scratch = std::holds_alternative<std::monostate>(buffer.content);
    (is_scratch ? footprint.device.scratch : footprint.device.weights) += gpu::bytes_on_device(buffer);
  }
  // A group's last slab may be nearly empty. A lone group's spare pages are part of the pool. With several groups they
  // come on top of it, since the others may have filled it.
  const bool has_one_group = !limits.frees_windows && !plan.is_recurrent();
  for (const Group group : kGroups) {
    if (program.page_bytes[group] == 0) continue;
    footprint.device.scratch += gpu::slab_bytes(options, program.page_bytes[group]);
    if (!has_one_group) footprint.device.scratch += gpu::spare_pages(limits, group) * program.page_bytes[group];
  }
  return footprint;
}

std::map<size_t, std::string> gpu_unsupported_ops(const Plan& plan, const BackendLimits& limits,
                                                  const GpuOptions& options) {
  return gpu::compile(plan, limits, options).unsupported_ops;
}

std::unique_ptr<PartitionBackend> make_gpu_backend(const Plan& plan, const BackendLimits& limits,
                                                   const GpuOptions& options) {
  return std::make_unique<gpu::GpuBackend>(plan, limits, options);
}

}  // namespace samovar
