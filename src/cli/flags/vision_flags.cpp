#include "cli/flags/vision_flags.h"

#include "base/log.h"
#include "cli/flags/storage_flags.h"

namespace samovar::cli {
namespace {

// As in llama.cpp, 0 and -1 leave the bound to the model.
Reader into_row_bound(std::optional<size_t>& bound) {
  return [&bound](const std::string& value) {
    const int64_t rows = read_integer(value, -1);
    bound = rows > 0 ? std::optional<size_t>(rows) : std::nullopt;
  };
}

void settle_vision(VisionOptions& options) {
  const auto& [min_rows, max_rows] = options.limits;
  if (min_rows && max_rows && *min_rows > *max_rows)
    fail("--image-min-tokens is {}, which is more than the {} of --image-max-tokens.", *min_rows, *max_rows);
  if (options.projector && !options.is_on) {
    log_warning("--no-mmproj turns pictures off, so {} is left out.", options.projector->string());
    options.projector.reset();
  }
  options.is_required = options.projector.has_value();
}

}  // namespace

void declare_vision(Command& command, VisionOptions& options) {
  options.is_on = true;
  command.section("Pictures");
  command.option("-mm,--mmproj", "FILE", "The vision tower and projector of a GGUF model (default: the one of -hf)",
                 [&options](const std::string& value) {
                   if (is_off(value)) {  // a preset's "mmproj = off"
                     options.is_on = false;
                   } else {
                     into_path(options.projector)(value);
                   }
                 });
  command.flag("--mmproj-auto", "Take pictures if the model has a tower (default)", options.is_on);
  command.flag("--no-mmproj,--no-mmproj-auto", "Take no pictures, and keep no memory for a tower", options.is_on,
               false);
  command.flag("--mmproj-offload", "Run the tower on a GPU that the model uses (default)", options.may_use_gpu);
  command.flag("--no-mmproj-offload", "Run the tower on the CPU", options.may_use_gpu, false);
  command.option("--image-min-tokens", "N", "The fewest tokens of a picture, for a model that can vary them",
                 into_row_bound(options.limits.min_rows));
  command.option("--image-max-tokens", "N", "The most tokens of a picture, for such a model",
                 into_row_bound(options.limits.max_rows));
  command.unsupported("-mmu,--mmproj-url", "Download the file and give --mmproj its path. -hf fetches it by itself.");
  command.after_parse([&options] { settle_vision(options); });
}

}  // namespace samovar::cli
