// samovar calibrate: finds the scales that put each layer's keys and values into FP8's range.
#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>

#include "base/log.h"
#include "base/progress.h"
#include "cli/commands/commands.h"
#include "cli/commands/text_windows.h"
#include "cli/output.h"
#include "convert/pending_file.h"

namespace samovar::cli {
namespace {

constexpr size_t kCalibrationWindow = 2048;
constexpr float kLargestFp8 = 448;
constexpr float kHeadroom = 2;  // for texts with larger activations than the calibration text

struct CalibrateFlags {
  WindowFlags windows;
  std::string output;
};

struct MaxMagnitude {
  float key = 0;
  float value = 0;
};

std::vector<MaxMagnitude> measure(const Model& model, const std::vector<std::vector<TokenId>>& windows) {
  std::vector<MaxMagnitude> layers(model.plan().kv_caches.size());
  Engine engine = model.start([&](KvCacheId kv_cache, std::span<const float> keys, std::span<const float> values) {
    MaxMagnitude& largest = layers[index_of(kv_cache)];
    for (const float key : keys) largest.key = std::max(largest.key, std::abs(key));
    for (const float value : values) largest.value = std::max(largest.value, std::abs(value));
  });
  Progress progress("Reading", token_count(windows), Progress::Unit::count);
  size_t done = 0;
  for (const std::vector<TokenId>& window : windows) {
    engine.run({.prompt = window, .max_tokens = 0, .on_prompt_progress = [&](PromptProgress read) {
                  progress.update(done + read.evaluated);
                }});
    done += window.size();
  }
  return layers;
}

float scale_for(float largest) {
  const float scale = largest * kHeadroom / kLargestFp8;
  return is_usable_scale(scale) ? scale : 1;
}

// Follows symbolic links to their final target, which need not exist.
std::filesystem::path link_target(std::filesystem::path path) {
  while (std::filesystem::is_symlink(path)) path = path.parent_path() / std::filesystem::read_symlink(path);
  return path;
}

// The output is opened before the calibration, so that a wrong path fails at once. A regular file is replaced only
// afterwards, so that a failure keeps the old scales. The path may also be a link, a pipe or a device.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path) : path_(path) {
    std::error_code ignored;
    const std::filesystem::file_status old = std::filesystem::status(path, ignored);
    const bool replaces = std::filesystem::is_regular_file(old);
    if (replaces && !std::filesystem::is_empty(path) && !is_scales_file(path)) {
      fail("{} exists and holds no cache scales, so it stays as it is. Give -o another name.", path);
    }
    if (replaces || old.type() == std::filesystem::file_type::not_found) {
      file_.emplace(link_target(path), IfExists::replace);
      if (replaces) std::filesystem::permissions(file_->path(), old.permissions(), ignored);
    } else {
      stream_.open(path);
      check_stream();
    }
  }

  void write(std::string_view text) {
    if (file_) {
      file_->append(std::as_bytes(std::span(text)));
      file_->publish();
    } else {
      stream_ << text << std::flush;
      check_stream();
    }
  }

 private:
  void check_stream() const {
    if (!stream_) fail("Cannot write {}: {}.", path_, std::strerror(errno));
  }

  std::string path_;
  std::optional<PendingFile> file_;
  std::ofstream stream_;  // for a pipe or a device
};

void calibrate(const CalibrateFlags& flags) {
  const std::string text = flags.windows.text.required_text();
  const Model model = flags.windows.model.open(flags.windows.options(kCalibrationWindow));
  const auto windows = cut_into_windows(model, text, flags.windows.max_windows);
  std::optional<OutputFile> file;
  if (!flags.output.empty()) file.emplace(flags.output);

  const std::vector<MaxMagnitude> layers = measure(model, windows);
  std::vector<KvCache> kv_caches = model.plan().kv_caches;
  MaxMagnitude overall;
  for (size_t i = 0; i < kv_caches.size(); ++i) {
    kv_caches[i].keys.fp8_scale = scale_for(layers[i].key);
    kv_caches[i].values.fp8_scale = scale_for(layers[i].value);
    overall = {std::max(overall.key, layers[i].key), std::max(overall.value, layers[i].value)};
  }
  if (file) {
    file->write(scales_file_text(kv_caches));
  } else {
    print(scales_file_text(kv_caches));
  }
  log_info(
      "The largest key is {:.1f} and the largest value {:.1f}; FP8 without scales ends at {}. Use the scales with "
      "-ctk f8_e4m3 -ctv f8_e4m3 --cache-scales {}.",
      overall.key, overall.value, kLargestFp8, file ? flags.output : "FILE");
}

}  // namespace

void add_calibrate(Command& parent) {
  Command command =
      parent.subcommand("calibrate", "Measure the scales of an FP8 cache on a text (default context: 2048)");
  CalibrateFlags& flags = command.runs(calibrate);
  command.option("-o,--output", "FILE", "Where to write the scales (default: standard output)",
                 into_text(flags.output));
  flags.windows.model.options.device.names = "none";  // only the CPU back end shows its keys and values
  flags.windows.declare(command);
}

}  // namespace samovar::cli
