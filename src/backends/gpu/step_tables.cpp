#include "backends/gpu/step_tables.h"

#include <algorithm>
#include <bit>

namespace samovar::gpu {
namespace {

constexpr size_t kUnreadBytes = 4096;  // for BufferId::nothing; covers the fixed-size part of any binding

size_t shape_for(size_t count) { return count == 0 ? 0 : std::bit_ceil(count); }

// Each row may be of another sequence. In an encoder a run is its whole sequence, and so has no more pages than rows.
size_t max_table_entries(const Plan& plan, const BackendLimits& limits) {
  const size_t for_each_row = plan.is_causal() ? divide_up(limits.context, kPageTokens) : 1;
  return limits.rows * for_each_row * (limits.frees_windows ? 2 : 1);
}

}  // namespace

StepTables::StepTables(const Plan& plan, const Program& program, const BackendLimits& limits, size_t min_prefill_tokens,
                       AddressOf address_of)
    : program_(program),
      limits_(limits),
      min_prefill_tokens_(min_prefill_tokens),
      window_(plan.longest_window()),
      sees_whole_spans_(plan.needs_whole_spans()),
      address_of_(std::move(address_of)) {}

size_t StepTables::max_bytes(BufferId table, const Plan& plan, const BackendLimits& limits) {
  switch (table) {
    case BufferId::counts:
      return kCountKinds * sizeof(uint);
    case BufferId::rows:
      return limits.rows * sizeof(StepRow);
    case BufferId::tokens:
      return limits.rows * sizeof(StepToken);
    case BufferId::order:
    case BufferId::draft_rows:
      return limits.rows * sizeof(uint);
    case BufferId::page_tables:
      return max_table_entries(plan, limits) * sizeof(Address);
    case BufferId::decode_tiles:
    case BufferId::prefill_tiles:
      return limits.rows * sizeof(QueryTile);
    case BufferId::state_runs:
    case BufferId::replays:
      return limits.rows * sizeof(StateRun);
    case BufferId::saves:
      return 3 * limits.rows * sizeof(StateSave);  // at most one for each token, each run and each replay
    default:
      return kUnreadBytes;
  }
}

std::span<const std::byte> StepTables::bytes(BufferId table) const {
  const auto of = [](const auto& items) { return std::as_bytes(std::span(items.data(), items.size())); };
  const std::array all{of(counts_),     of(rows_),        of(tokens_),       of(order_),
                       of(draft_rows_), of(page_tables_), of(decode_tiles_), of(prefill_tiles_),
                       of(state_runs_), of(replays_),     of(saves_)};
  static_assert(std::tuple_size_v<decltype(all)> == index_of(BufferId::nothing));
  ensure(all.at(index_of(table)).size() <= program_.buffers[index_of(table)].bytes,
         "a step's tables fit their buffers");
  return all.at(index_of(table));
}

std::span<const RowSource> StepTables::sources(const RowTransfer& rows) const {
  if (std::holds_alternative<ops::ReadMedia>(rows.what)) return media_sources_;
  return std::span(sources_).first(counts_[rows.count_index]);
}

// Appends the addresses of the pages that the run reads, and returns the index that the sequence's page 0 would have.
// Pages before a sliding window are left out, so the index may wrap around; the kernels' uint arithmetic wraps back.
uint StepTables::add_page_table(const Run& run, Group group) {
  if (program_.page_bytes[group] == 0) return 0;
  const size_t first_slot = group == Group::window ? run.first_slot + 1 - std::min(window_, run.first_slot + 1) : 0;
  const uint origin = narrow(page_tables_.size() - first_slot / kPageTokens);
  const std::span<const PageId> table = run.table(group);
  ensure(run.end_slot() <= limits_.context && run.end_slot() <= table.size() * kPageTokens,
         "a run fits its context and its pages");
  for (size_t page = first_slot / kPageTokens; page * kPageTokens < run.end_slot(); ++page)
    page_tables_.push_back(address_of_(group, table[page]));
  return origin;
}

StepToken StepTables::add_token(const RowSource& source) {
  StepToken token{.media_row = kNoMediaRow};
  std::ranges::transform(embedding_indices(*source.run, source.slot), std::begin(token.indices), narrow);
  std::ranges::transform(source.run->position_of(source.slot), std::begin(token.position), narrow);
  if (source.run->span_at(source.slot) != nullptr) {
    token.media_row = narrow(media_sources_.size());
    media_sources_.push_back(source);
  }
  return token;
}

void StepTables::add_rows(const Run& run, size_t& next_output, size_t& next_other) {
  StepRow place{.run_begin = narrow(run.first_slot),
                .run_end = narrow(run.end_slot()),
                .table_starts = {add_page_table(run, Group::full), add_page_table(run, Group::window)}};
  for (size_t slot = run.first_slot; slot < run.end_slot(); ++slot) {
    const size_t row = slot + run.output_count >= run.end_slot() ? next_output++ : next_other++;
    const MediaSpan* span = sees_whole_spans_ ? run.span_at(slot) : nullptr;
    place.slot = narrow(slot);
    place.span_end = span == nullptr ? 0 : narrow(span->end_slot());
    ensure(place.span_end <= place.run_end, "a run does not end inside a span that sees itself");
    place.decode_row = is_prefill(run) ? kInPrefillRun : decode_rows_++;
    rows_[row] = place;
    sources_[row] = {&run, slot, order_.size()};
    tokens_[row] = add_token(sources_[row]);
    order_.push_back(narrow(row));
    if (slot + run.draft_count >= run.end_slot()) draft_rows_.push_back(narrow(row));
  }
}

// Call right after add_rows() for the same run.
void StepTables::add_tiles(const Run& run) {
  std::vector<QueryTile>& tiles = is_prefill(run) ? prefill_tiles_ : decode_tiles_;
  for (size_t token = order_.size() - run.tokens.size(); token < order_.size(); ++token) {
    const StepRow& row = rows_[order_[token]];
    if (row.slot == row.run_begin || tiles.back().token_count == kTileTokens ||
        tiles.back().lead.span_end != row.span_end)
      tiles.push_back({narrow(token), 0, row});
    ++tiles.back().token_count;
  }
}

void StepTables::add_state_run(const Run& run) {
  const size_t first_save = saves_.size();
  const auto save = [&](size_t length, PageId page) {
    if (length > run.first_slot)
      saves_.push_back({address_of_(Group::state, page), narrow(order_.size() + length - run.first_slot - 1)});
  };
  for (const StateSnapshot& wanted : run.saves) save(wanted.length, wanted.state);
  save(run.end_slot() - run.draft_count, run.state);
  state_runs_.push_back({.state = address_of_(Group::state, run.state),
                         .resumes = flag(run.first_slot > 0),
                         .first_token = narrow(order_.size()),
                         .token_end = narrow(order_.size() + run.tokens.size()),
                         .first_save = narrow(first_save),
                         .save_end = narrow(saves_.size())});
}

void StepTables::add_replay(const Replay& replay) {
  const Address state = address_of_(Group::state, replay.state);
  const uint end = narrow(replay.first + replay.count);
  replays_.push_back({state, 1, narrow(replay.first), end, narrow(saves_.size()), narrow(saves_.size() + 1)});
  saves_.push_back({state, end - 1});
}

void StepTables::fill(const StepBatch& batch) {
  const auto clear = [](auto&... tables) { (tables.clear(), ...); };
  clear(media_sources_, order_, draft_rows_, page_tables_, decode_tiles_, prefill_tiles_, state_runs_, replays_,
        saves_);
  size_t row_count = 0;
  size_t output_count = 0;
  run_count_ = batch.runs.size();
  longest_ = 0;
  decode_rows_ = 0;
  for (const Run& run : batch.runs) {
    row_count += run.tokens.size();
    output_count += run.output_count;
    longest_ = std::max(longest_, run.end_slot());
  }
  selects_top_ = batch.wants_only_top_logits && program_.can_select_top.at(index_of(pass_of(batch)));
  rows_.resize(row_count);
  tokens_.resize(row_count);
  sources_.resize(row_count);

  const bool has_states = program_.page_bytes.state > 0;
  size_t next_output = 0;
  size_t next_other = output_count;
  for (const Run& run : batch.runs) {
    if (has_states) add_state_run(run);
    add_rows(run, next_output, next_other);
    add_tiles(run);
  }
  for (const Replay& replay : batch.replays) {
    if (has_states) add_replay(replay);
  }
  ensure(row_count <= limits_.rows && output_count <= limits_.outputs && draft_rows_.size() <= limits_.draft_rows,
         "a step keeps to the limits");
  counts_ = {narrow(row_count),
             narrow(output_count),
             narrow(draft_rows_.size()),
             decode_rows_,
             narrow(decode_tiles_.size()),
             narrow(prefill_tiles_.size()),
             narrow(state_runs_.size()),
             narrow(replays_.size())};
}

StepShape StepTables::shape() const {
  StepShape shape{.slots = shape_for(round_up(longest_, 2 * kPageTokens)),
                  .selects_top = selects_top_,
                  .has_media = !media_sources_.empty()};
  for (const QueryTile& tile : decode_tiles_)
    shape.decode_tokens = std::max(shape.decode_tokens, shape_for(tile.token_count));
  for (size_t kind = 0; kind < kReplays; ++kind) shape.counts[kind] = std::min(shape_for(counts_[kind]), limits_.rows);
  // Ranks must record their graphs in the same steps, and one of them may have no recurrent state.
  if (program_.communicator != nullptr) shape.counts[kStateRuns] = std::min(shape_for(run_count_), limits_.rows);
  shape.counts[kOutputRows] = std::min(shape.counts[kOutputRows], limits_.outputs);
  return shape;
}

StepShape StepTables::replay_shape() const {
  StepShape shape;
  shape.counts[kReplays] = shape_for(counts_[kReplays]);
  return shape;
}

}  // namespace samovar::gpu
