// samovar convert: writes a model as a GGUF file of a chosen type.
#include "convert/convert.h"

#include <fmt/format.h>

#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/flags/model_flags.h"
#include "models/families.h"
#include "models/vision/vision_families.h"

namespace samovar::cli {
namespace {

struct ConvertFlags {
  ModelSource source;
  DescribeOptions describe_options;
  ConvertOptions options{.thread_count = usable_core_count()};
  std::optional<std::filesystem::path> cache_scales;
};

std::string file_type_names() {
  std::string names;
  for (const FileType& type : file_types())
    append_with_separator(names, &type == &file_types().back() ? " or " : ", ", type.name);
  return names;
}

FileType read_file_type(const std::string& value) {
  const auto type = std::ranges::find(file_types(), lower_cased(value), &FileType::name);
  if (type == file_types().end()) throw Expected(file_type_names());
  return *type;
}

// Returns the notes for the log.
std::vector<std::string> check_tower(const Checkpoint& checkpoint, const DescribeOptions& options) {
  try {
    return describe_vision(checkpoint, checkpoint, options).tower.notes;
  } catch (const Error& error) {
    fail("{} --no-mmproj converts the model without its vision tower.", error.what());
  }
}

// If the model can be described without its prediction block, the fault lies in the block.
Plan text_plan(const Checkpoint& checkpoint, DescribeOptions options, bool keeps_prediction) {
  Plan plan = describe_model(checkpoint, options);
  if (!keeps_prediction) return plan;
  options.with_prediction = true;
  try {
    return describe_model(checkpoint, options);
  } catch (const Error& error) {
    fail("{} --no-mtp converts it without its prediction block.", error.what());
  }
}

Plan plan_to_convert(const Checkpoint& checkpoint, const ConvertFlags& flags) {
  DescribeOptions options = flags.describe_options;
  options.with_media = converts_tower(checkpoint, flags.options);
  Plan plan = text_plan(checkpoint, options, flags.options.keeps_prediction);
  if (options.with_media) std::ranges::move(check_tower(checkpoint, options), std::back_inserter(plan.notes));
  return plan;
}

void convert(const ConvertFlags& flags) {
  ConvertOptions options = flags.options;
  if (options.output.empty()) fail("Name the file to write, with -o FILE.gguf.");
  if (options.file_type.name.empty()) fail("Choose the weights' type with --type: {}.", file_type_names());
  if (!flags.source.hub_name.empty()) check_output(options);  // before the download
  options.source_name = flags.source.hub_name;

  const Checkpoint checkpoint = Checkpoint::open(flags.source.locate([&](const Checkpoint& head) {
    plan_to_convert(head, flags);
    Tokenizer::load(head);
  }));
  Plan plan = plan_to_convert(checkpoint, flags);
  if (flags.cache_scales) {
    apply_cache_options(
        {.key_type = CacheType::f8_e4m3, .value_type = CacheType::f8_e4m3, .scales = flags.cache_scales}, plan);
  }
  convert_checkpoint(checkpoint, plan, options);
}

}  // namespace

void add_convert(Command& parent) {
  Command command = parent.subcommand("convert", "Write a model as a GGUF file, quantized or not");
  ConvertFlags& flags = command.runs(convert);
  ConvertOptions& options = flags.options;
  command.option("-o,--output", "FILE", "The GGUF file to write", into_text(options.output));
  command.option("--type", "TYPE", file_type_names(),
                 [&options](const std::string& value) { options.file_type = read_file_type(value); });
  command.option("--cache-scales", "FILE", "Embed these scales for an f8_e4m3 cache, from 'samovar calibrate'",
                 into_text(flags.cache_scales));
  command.flag("--no-mtp,--no-nextn", "Leave out the model's multi-token prediction block", options.keeps_prediction,
               false);
  command.flag("--no-mmproj", "Write no mmproj-FILE for the model's vision tower", options.keeps_tower, false);
  command.flag("--force", "Replace the file if it exists", [&options] { options.if_exists = IfExists::replace; });
  command.option("-t,--threads", "N", "Threads (default: the physical cores that may be used)",
                 [&options](const std::string& value) { options.thread_count = read_thread_count(value); });
  flags.source.declare(command);
  declare_ignore_unknown(command, flags.describe_options.ignores_unknown);
}

}  // namespace samovar::cli
