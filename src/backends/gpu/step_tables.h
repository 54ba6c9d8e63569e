// Translates a StepBatch into the tables that the kernels read: each row's slot, the page tables, attention's query
// tiles, and the runs of recurrent states. It also finds the step's shape, which selects its graphs.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "backends/gpu/program.h"

namespace samovar::gpu {

constexpr size_t kTileTokens = 64;          // the most tokens in a QueryTile
constexpr size_t kTransferAlignment = 128;  // of each transfer within a host buffer

// The token that a row belongs to, which the host needs to compute or read the row.
struct RowSource {
  const Run* run;
  size_t slot;
  size_t token;  // its index among all tokens of the step
};

class StepTables {
 public:
  using AddressOf = std::function<Address(Group, PageId)>;

  StepTables(const Plan& plan, const Program& program, const BackendLimits& limits, size_t min_prefill_tokens,
             AddressOf address_of);

  static size_t max_bytes(BufferId table, const Plan& plan, const BackendLimits& limits);

  void fill(const StepBatch& batch);

  // The content of a table, which is one of the buffers before BufferId::nothing.
  std::span<const std::byte> bytes(BufferId table) const;
  std::span<const RowSource> sources(const RowTransfer& rows) const;
  bool selects_top() const { return selects_top_; }
  StepShape shape() const;
  StepShape replay_shape() const;

 private:
  uint add_page_table(const Run& run, Group group);
  StepToken add_token(const RowSource& source);
  void add_rows(const Run& run, size_t& next_output, size_t& next_other);
  bool is_prefill(const Run& run) const { return run.tokens.size() >= min_prefill_tokens_; }
  void add_tiles(const Run& run);
  void add_state_run(const Run& run);
  void add_replay(const Replay& replay);

  const Program& program_;
  const BackendLimits& limits_;
  size_t min_prefill_tokens_;
  size_t window_;
  bool sees_whole_spans_;
  AddressOf address_of_;

  std::array<uint, kCountKinds> counts_{};
  size_t run_count_ = 0;
  size_t longest_ = 0;  // slots of the longest sequence
  uint decode_rows_ = 0;
  bool selects_top_ = false;
  std::vector<RowSource> sources_;
  std::vector<RowSource> media_sources_;
  std::vector<StepRow> rows_;
  std::vector<StepToken> tokens_;
  std::vector<uint> order_;
  std::vector<uint> draft_rows_;
  std::vector<Address> page_tables_;
  std::vector<QueryTile> decode_tiles_;
  std::vector<QueryTile> prefill_tiles_;
  std::vector<StateRun> state_runs_;
  std::vector<StateRun> replays_;
  std::vector<StateSave> saves_;
};

}  // namespace samovar::gpu
