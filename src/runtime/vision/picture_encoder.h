// Turns a picture's file into rows: decodes it, and runs each tile through the tower and the projector. Their weights
// are loaded at the first picture. It has threads of its own, so the decoder's steps go on meanwhile.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "engine/media/media_input.h"
#include "runtime/vision/tower_placement.h"

namespace samovar {

class PictureEncoder final : public MediaEncoder {
 public:
  // `checkpoint` holds the tower's weights. It and `vision` must outlive the encoder.
  PictureEncoder(const VisionModel& vision, const Checkpoint& checkpoint, const std::optional<Gpu>& gpu,
                 BackendKind backend, ThreadPlacement threads);

  size_t row_width() const override { return vision_.row_width(); }
  std::vector<float> encode(const MediaInput& input, const std::stop_token& stop) override;

 private:
  void load();
  RowGrid run(size_t plan, const RowGrid& input);
  std::vector<float> encode_tiles(std::vector<RowGrid> tiles);

  const VisionModel& vision_;
  const Checkpoint& checkpoint_;
  const std::vector<PlacedPlan> plans_;
  const BackendKind backend_;
  const ThreadPlacement threads_;
  std::atomic<bool> is_stopped_ = false;
  std::vector<std::unique_ptr<Backend>> backends_;  // one for each plan, or none yet
};

}  // namespace samovar
