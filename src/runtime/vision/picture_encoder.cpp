#include "runtime/vision/picture_encoder.h"

#include <chrono>

#include "backends/reference/reference_backend.h"
#include "base/log.h"
#include "media/picture_file.h"
#include "runtime/placement/backend_factory.h"

namespace samovar {

PictureEncoder::PictureEncoder(const VisionModel& vision, const Checkpoint& checkpoint, const std::optional<Gpu>& gpu,
                               BackendKind backend, ThreadPlacement threads)
    : vision_(vision),
      checkpoint_(checkpoint),
      plans_(place_tower(vision, gpu)),
      backend_(backend),
      threads_(std::move(threads)) {}

void PictureEncoder::load() {
  const auto team = std::make_shared<ThreadTeam>(threads_);
  const CpuOptions cpu{.thread_count = team->size(),
                       .copied = [this](std::span<const std::byte> bytes) { checkpoint_.release(bytes); },
                       .team = team,
                       .is_abandoned = &is_stopped_};
  std::vector<std::unique_ptr<Backend>> backends;
  backends.reserve(plans_.size());
  for (const auto& [plan, limits, offload] : plans_) {
    backends.push_back(backend_ == BackendKind::reference ? make_reference_backend(plan, limits, team->size())
                                                          : make_backend(plan, limits, offload, cpu));
  }
  backends_ = std::move(backends);
  log_debug("The vision tower is loaded.");
}

// The grid is one sequence, all of whose slots hold media rows.
RowGrid PictureEncoder::run(size_t plan, const RowGrid& input) {
  const size_t count = input.count();
  const std::vector<TokenId> tokens(count);
  std::vector<PageId> pages;
  while (pages.size() < pages_for(count)) pages.push_back(id_at<PageId>(pages.size()));
  const MediaSpan span{.count = count, .grid_columns = input.columns, .rows = input.values.data()};
  const Run sequence{.tokens = tokens, .page_table = pages, .output_count = count, .media = {&span, 1}};
  backends_[plan]->submit({.runs = {&sequence, 1}});
  const Logits rows = backends_[plan]->wait();

  RowGrid output{input.lines, input.columns};
  output.values.reserve(count * rows.width);
  for (size_t i = 0; i < count; ++i) output.values.insert(output.values.end(), rows[i].begin(), rows[i].end());
  return output;
}

std::vector<float> PictureEncoder::encode_tiles(std::vector<RowGrid> tiles) {
  std::vector<float> rows;
  for (RowGrid& tile : tiles) {
    RowGrid grid = run(0, std::exchange(tile, {}));
    if (vision_.projector) grid = run(1, vision_.merge(grid));
    if (is_stopped_) return {};
    rows.insert(rows.end(), grid.values.begin(), grid.values.end());
  }
  return rows;
}

// The file is checked afterwards, since a change at any time until then could have reached the result.
std::vector<float> PictureEncoder::encode(const MediaInput& input, const std::stop_token& stop) {
  const auto start = std::chrono::steady_clock::now();
  is_stopped_ = false;
  const std::stop_callback on_stop(stop, [this] { is_stopped_ = true; });
  std::vector<RowGrid> tiles = vision_.tiles_of(decode_picture(*input.file));
  std::vector<float> rows;
  try {
    if (backends_.empty()) load();
    rows = encode_tiles(std::move(tiles));
  } catch (const BackendFailure&) {
    backends_.clear();  // so that the next picture tries with new ones
    throw;
  }
  checkpoint_.require_unchanged();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  if (!rows.empty()) log_debug("A picture became {} rows in {:.2f} s.", input.row_count, time.count());
  return rows;
}

}  // namespace samovar
