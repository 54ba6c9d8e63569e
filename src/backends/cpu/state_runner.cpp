#include "backends/cpu/state_runner.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/sizes.h"

namespace samovar::cpu {

StateRunner::StateRunner(const Workspace& workspace)
    : workspace_(workspace), scratch_(scratch_bytes(workspace.program, workspace.thread_count)) {
  first_rows_.reserve(workspace.limits.rows);
}

float* StateRunner::tile_of(const StateStage& stage, PageId page, size_t tile) const {
  return reinterpret_cast<float*>(workspace_.page(Group::state, page) + stage.offset + tile * stage.tile_bytes);
}

void StateRunner::advance(const StateStage& stage, size_t tile, const RowSpan& rows, float* state) const {
  const auto input = [&](size_t which, size_t column) {
    const Buffer buffer = stage.inputs[which].*rows.source;
    return Strided<const float>{workspace_.row_of(buffer, rows.first) + column, buffer.stride};
  };
  const auto out = [&](size_t column) { return rows.out.stride == 0 ? rows.out : rows.out.from(0, column); };
  if (std::holds_alternative<ops::Delay>(stage.op)) {
    const size_t first = tile * kTileChannels;
    const size_t channels = std::min(kTileChannels, stage.inputs.front().width - first);
    for (size_t row = 0; row < rows.count; ++row) {
      std::copy_n(state, channels, out(first)[row]);
      std::copy_n(input(0, first)[row], channels, state);
    }
    return;
  }
  const float* bias = workspace_.constant(stage.bias);
  if (const auto* convolve = std::get_if<ops::Convolve>(&stage.op)) {
    const size_t first = tile * kTileChannels;
    return workspace_.kernels.convolve({.taps = {workspace_.constant(stage.taps.offset) + first, stage.taps.stride},
                                        .bias = bias != nullptr ? bias + first : nullptr,
                                        .tap_count = workspace_.plan[convolve->taps].columns,
                                        .channels = std::min(kTileChannels, stage.inputs.front().width - first),
                                        .in = input(0, first),
                                        .out = out(first)},
                                       rows.count, state);
  }
  const auto& op = std::get<ops::Recur>(stage.op);
  const size_t head = tile / (stage.tile_count / op.head_count);
  const size_t first = tile % (stage.tile_count / op.head_count) * kTileValues;
  workspace_.kernels.recur({.key_size = op.key_size,
                            .value_count = std::min(kTileValues, op.value_size - first),
                            .is_delta_rule = op.rule == ops::Recur::Rule::delta,
                            .skip = bias != nullptr ? bias[head] : 0,
                            .queries = input(0, op.key_head(head) * op.key_size),
                            .keys = input(1, op.key_head(head) * op.key_size),
                            .values = input(2, head * op.value_size + first),
                            .gates = input(3, 2 * head),
                            .out = out(head * op.value_size + first)},
                           rows.count, state);
}

void StateRunner::replay(std::span<const Replay> replays, ThreadTeam& team) const {
  for (const Replay& replay : replays) {
    team.run([this, &replay](size_t part) {
      std::array<float, kTileChannels> discarded{};
      for (const Stage& any : workspace_.program.stages) {
        const auto* stage = std::get_if<StateStage>(&any);
        for (size_t tile = part; stage != nullptr && tile < stage->tile_count; tile += workspace_.thread_count) {
          advance(*stage, tile, {&StateInput::saved_drafts, replay.first, replay.count, {discarded.data(), 0}},
                  tile_of(*stage, replay.state, tile));
        }
      }
    });
  }
}

Work StateRunner::begin(const StateStage& stage) {
  first_rows_.clear();
  size_t end = 0;
  size_t saved = 0;
  for (const Run& run : workspace_.runs) {
    first_rows_.push_back(end);
    end += run.tokens.size();
    for (size_t row = end - run.draft_count; row < end; ++row, ++saved) {
      for (const StateInput& input : stage.inputs) {
        std::copy_n(workspace_.row_of(input.buffer, row), input.width, workspace_.row_of(input.saved_drafts, saved));
      }
    }
  }
  return {workspace_.runs.size() * stage.tile_count};
}

void StateRunner::run(const StateStage& stage, size_t member, size_t task) const {
  const Run& run = workspace_.runs[task / stage.tile_count];
  const size_t tile = task % stage.tile_count;
  float* state = tile_of(stage, run.state, tile);
  if (run.first_slot == 0) std::memset(state, 0, stage.tile_bytes);

  size_t slot = run.first_slot;
  const auto advance_to = [&](size_t end) {
    const size_t row = first_rows_[task / stage.tile_count] + slot - run.first_slot;
    advance(stage, tile, {&StateInput::buffer, row, end - slot, {workspace_.row_of(stage.out, row), stage.out.stride}},
            state);
    slot = end;
  };
  for (const StateSnapshot& save : run.saves) {
    advance_to(save.length);
    std::memcpy(tile_of(stage, save.state, tile), state, stage.tile_bytes);
  }
  advance_to(run.end_slot() - run.draft_count);
  if (run.draft_count == 0) return;
  auto* copy = scratch_.at<float>(member * workspace_.program.tile_bytes);
  std::memcpy(copy, state, stage.tile_bytes);
  state = copy;
  advance_to(run.end_slot());
}

}  // namespace samovar::cpu
