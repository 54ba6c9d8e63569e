// A step batch as the shaders read it.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "backends/vulkan/program.h"

namespace samovar::vulkan {

constexpr size_t kBandTokens = 64;
constexpr size_t kTransferAlignment = 128;  // in the host's buffers

// What the host needs to make or read a row.
struct RowSource {
  const Run* run;
  size_t slot;
  size_t token;  // counted through the step's runs
};

class StepTables {
 public:
  using AddressOf = std::function<uvec2(Group, PageId)>;

  StepTables(const Plan& plan, const Program& program, const BackendLimits& limits, size_t long_run,
             AddressOf address_of);

  static size_t most_bytes(BufferId table, const BackendLimits& limits);

  void fill(const StepBatch& batch);

  // Of a buffer before BufferId::nothing.
  std::span<const std::byte> bytes(BufferId table) const;
  std::span<const RowSource> sources(uint counted) const { return std::span(sources_).first(counts_[counted]); }
  StepShape shape() const;
  StepShape replay_shape() const;

 private:
  uint add_page_table(const Run& run, Group group);
  void add_rows(const Run& run, size_t& next_output, size_t& next_other);
  bool is_long(const Run& run) const { return run.tokens.size() >= long_run_; }
  void add_bands(const Run& run);
  void add_state_run(const Run& run);
  void add_replay(const Replay& replay);

  const Program& program_;
  const BackendLimits& limits_;
  size_t long_run_;
  size_t window_;
  AddressOf address_of_;

  std::array<uint, kCountKinds> counts_{};
  size_t longest_ = 0;
  uint short_run_rows_ = 0;
  std::vector<RowSource> sources_;
  std::vector<StepRow> rows_;
  std::vector<uint> order_;
  std::vector<uint> draft_rows_;
  std::vector<uvec2> page_tables_;
  std::vector<Band> short_run_bands_;
  std::vector<Band> long_run_bands_;
  std::vector<StateRun> state_runs_;
  std::vector<StateRun> replays_;
  std::vector<StateSave> saves_;
};

}  // namespace samovar::vulkan
