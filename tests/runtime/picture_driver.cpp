// Evaluates a prompt with pictures in several ways, so that Python tests can compare the logits. It reads a job as JSON
// from standard input, and writes raw floats of shape [way, position, vocabulary] to standard output, for the positions
// after the last picture's rows.
//
// "tokens" are as transformers' processor gives them, and "row_token" is the one that stands for a picture's row.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/sha256.h"
#include "media/picture_file.h"
#include "runtime/model.h"

namespace samovar::test {
namespace {

using Floats = std::vector<float>;

// Puts the media token in the place of each picture's row tokens, which must lie as the model's layout says.
Request request_with_pictures(const Model& model, const nlohmann::json& job) {
  const auto tokens = job.at("tokens").get<std::vector<TokenId>>();
  const auto row_token = job.at("row_token").get<TokenId>();
  Request request{.max_tokens = 0};
  auto next = tokens.begin();
  for (const std::string path : job.at("pictures")) {
    std::ifstream stream(path, std::ios::binary);
    const auto file =
        std::make_shared<const std::string>(std::istreambuf_iterator(stream), std::istreambuf_iterator<char>());
    const PictureLayout layout = model.vision()->layout_of(size_of_picture(*file));
    request.media.push_back({file, sha256_of(*file), layout.row_count(), layout.grid_columns});
    for (const PictureLayout::Piece& piece : layout.pieces) {
      if (piece.row_count == 0) continue;
      const auto first = std::find(next, tokens.end(), row_token);
      request.prompt.insert(request.prompt.end(), next, first);
      next = std::find_if(first, tokens.end(), [&](TokenId token) { return token != row_token; });
      if (static_cast<size_t>(next - first) != piece.row_count)
        fail("The prompt has {} rows where the layout has {}.", next - first, piece.row_count);
      request.prompt.insert(request.prompt.end(), piece.row_count, kMediaToken);
    }
  }
  request.logits_from = request.prompt.size();
  request.prompt.insert(request.prompt.end(), next, tokens.end());
  return request;
}

// "cold" runs the prompt alone. "cached" runs it after a prompt that ends right after the pictures, and "encoded" after
// one that differs from its first token on. "mixed batch" runs it in short chunks, beside a request that decodes.
Floats logits_by(const std::string& way, const Model& model, Request request) {
  Engine engine = model.start();
  Request earlier = request;
  earlier.prompt.resize(request.logits_from + 1);
  if (way == "encoded") earlier.prompt.insert(earlier.prompt.begin(), request.prompt.back());
  earlier.logits_from = SIZE_MAX;
  const bool is_warm = way == "cached" || way == "encoded";
  if (is_warm) engine.run(earlier);
  std::optional<RequestId> neighbour;
  if (way == "mixed batch") {
    neighbour = engine.submit({.prompt = {request.prompt.back()}, .shift_keep_tokens = 0});
    request.needs_short_steps = true;
  }

  Floats logits;
  request.on_logits = [&](size_t /*slot*/, std::span<const float> row) {
    logits.insert(logits.end(), row.begin(), row.end());
  };
  const size_t text_tokens = request.prompt.size() - request.logits_from;
  const RequestId id = engine.submit(std::move(request));
  while (!engine.is_idle()) {
    for (const Outcome& outcome : engine.step()) {
      if (outcome.ending == Ending::failed) throw Error(outcome.error);
      if (outcome.request != id) continue;
      if (is_warm != (outcome.encoded_media == 0)) fail("{} pictures were encoded.", outcome.encoded_media);
      if (way == "cached" && outcome.computed_prompt_tokens != text_tokens) fail("The prefix was not reused.");
      if (neighbour) engine.cancel(*neighbour);
    }
  }
  return logits;
}

void run_job(const nlohmann::json& job) {
  const CacheType cache = cache_type_named(job.value("cache", "f16"));
  ModelOptions options{
      .cache = {cache, cache},
      .memory = {.context = job.at("tokens").size() + kPageTokens, .spare_cache = 64 * kMiB, .outputs = 64},
      .parallel = 2,
      .backend = job.value("backend", "cpu") == "cpu" ? BackendKind::cpu : BackendKind::reference,
      .device = {job.value("device", "none")},
      .vision = {.is_required = true}};
  if (job.contains("projector")) options.vision.projector = job.at("projector").get<std::string>();
  if (job.contains("min_rows")) options.vision.limits.min_rows = job.at("min_rows").get<size_t>();
  if (job.contains("max_rows")) options.vision.limits.max_rows = job.at("max_rows").get<size_t>();
  const Model model(job.at("model").get<std::string>(), options);
  if (model.offload().uses_gpu() && !model.memory().tower_gpu) fail("The tower is not on the GPU.");
  for (const std::string way : job.value("ways", nlohmann::json{"cold"})) {
    const Floats logits = logits_by(way, model, request_with_pictures(model, job));
    std::cout.write(reinterpret_cast<const char*>(logits.data()),
                    static_cast<std::streamsize>(logits.size() * sizeof(float)));
  }
}

}  // namespace
}  // namespace samovar::test

int main() {
  try {
    samovar::test::run_job(nlohmann::json::parse(std::cin));
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
