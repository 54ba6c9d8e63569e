// Says what a vision model makes of pictures of some sizes, without running its plans. It reads a job as JSON from
// standard input, and writes JSON to standard output. In a layout's text, "row_token" stands for each row.
#include <iostream>
#include <nlohmann/json.hpp>

#include "models/vision/vision_families.h"

namespace samovar::test {
namespace {

nlohmann::json layout_as_json(const VisionModel& vision, PictureSize size, const std::string& row_token) {
  std::string text;
  for (const PictureLayout::Piece& piece : vision.layout_of(size).pieces) {
    text += piece.text;
    for (size_t row = 0; row < piece.row_count; ++row) text += row_token;
  }
  std::vector<size_t> tile_patches;
  for (const RowGrid& tile : vision.tiles_of({size, std::vector<uint8_t>(size.width * size.height * 3)}))
    tile_patches.push_back(tile.count());
  return {{"text", text}, {"tile_patches", tile_patches}};
}

nlohmann::json run_job(const nlohmann::json& job) {
  const std::string path = job.at("model");
  const Checkpoint model = Checkpoint::open(path);
  const Checkpoint tower = Checkpoint::open(job.value("projector", path));
  PictureLimits limits;
  if (job.contains("min_rows")) limits.min_rows = job.at("min_rows").get<size_t>();
  if (job.contains("max_rows")) limits.max_rows = job.at("max_rows").get<size_t>();
  const VisionModel vision = describe_vision(tower, model, {}, limits);

  nlohmann::json layouts = nlohmann::json::array();
  for (const auto& [width, height] : job.at("sizes").get<std::vector<std::pair<size_t, size_t>>>()) {
    try {
      layouts.push_back(layout_as_json(vision, {width, height}, job.at("row_token")));
    } catch (const Error& error) {
      layouts.push_back({{"error", error.what()}});
    }
  }
  return {{"placeholder", vision.placeholder},
          {"marker", vision.marker},
          {"max_patches", vision.max_patches},
          {"max_tile_rows", vision.max_tile_rows},
          {"layouts", layouts}};
}

}  // namespace
}  // namespace samovar::test

int main() {
  try {
    std::cout << samovar::test::run_job(nlohmann::json::parse(std::cin));
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
