#include "models/vision/tower_builder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/remedy.h"
#include "models/blocks/basic.h"
#include "models/checkpoint/harmless_settings.h"
#include "models/families.h"
#include "models/vision/row_bounds.h"

namespace samovar {
namespace {

constexpr size_t kLongestPictureSide = 8192;
constexpr size_t kLongestPatchSide = 128;
constexpr size_t kLongestMergeSide = 32;

size_t size_within(const ModelSettings& settings, std::string_view key, size_t limit,
                   std::optional<size_t> fallback = {}) {
  const size_t size = settings.size(key, fallback);
  if (size > limit) settings.refuse(key, fmt::format("is {}, over the limit of {}", size, limit));
  return size;
}

ResizeFilter read_resize_filter(const ModelSettings& settings, ResizeFilter usual) {
  constexpr std::array kByPillowsNumber{ResizeFilter::lanczos, ResizeFilter::bilinear, ResizeFilter::bicubic};
  if (!settings.has("resample")) return usual;
  const size_t number = settings.count("resample");
  if (number == 0 || number > kByPillowsNumber.size())
    settings.refuse("resample", fmt::format("is {}; samovar has 1 (Lanczos), 2 (bilinear) and 3 (bicubic)", number));
  settings.mark_extension("resample", kByPillowsNumber[number - 1] == usual);
  return kByPillowsNumber[number - 1];
}

// A number for each colour. A preprocessor that does not normalise acts as if all were `neutral`.
Settings::Reals read_colour_values(ModelSettings& settings, std::string_view key, double neutral) {
  Settings::Reals values = settings.numbers(key);
  if (settings.config().flag("image_processor.do_normalize") == false) values = {neutral};
  if (values.size() == 1) values = Settings::Reals(3, values.front());
  if (values.size() != 3 || !std::ranges::all_of(values, [](double value) { return std::abs(value) < 1e6; }))
    settings.refuse(key, "should list a number for each of the three colours");
  settings.derive(key, values);
  return settings.numbers(key);  // reading it again makes this what a converted file states
}

std::string settings_as_text(const Settings& settings, const PictureLimits& limits) {
  std::string text = fmt::format("rows={}-{}", limits.min_rows.value_or(0), limits.max_rows.value_or(0));
  for (const auto& [key, value] : settings.values())
    text += fmt::format(" {}={}", key, std::visit([](const auto& one) { return fmt::format("{}", one); }, value));
  return text;
}

}  // namespace

Family with_tower_aliases(Family names) {
  names.architecture = "clip.vision";
  names.base_model_prefix = "model.";
  names.settings.insert(names.settings.end(), {{"block_count", "vision_config.num_hidden_layers"},
                                               {"embedding_length", "vision_config.hidden_size"},
                                               {"feed_forward_length", "vision_config.intermediate_size"},
                                               {"activation", "vision_config.hidden_act"},
                                               {"attention.head_count", "vision_config.num_attention_heads"},
                                               {"attention.layer_norm_epsilon", "vision_config.layer_norm_eps"},
                                               {"rope.freq_base", "vision_config.rope_parameters.rope_theta"},
                                               {"rope.freq_base", "vision_config.rope_theta"},
                                               {"image_size", "vision_config.image_size"},
                                               {"patch_size", "vision_config.patch_size"},
                                               {"image_mean", "image_processor.image_mean"},
                                               {"image_std", "image_processor.image_std"},
                                               {"resample", "image_processor.resample"}});
  return names;
}

void add_module_aliases(Family& names, std::string_view module, std::vector<TensorAlias> aliases) {
  for (TensorAlias& alias : aliases) {
    alias.hugging_face = fmt::format("{}.{}", module, alias.hugging_face);
    names.tensors.push_back(std::move(alias));
  }
}

TowerBuilder::TowerBuilder(const Checkpoint& checkpoint, const Checkpoint& text_model, TowerFamily family,
                           const DescribeOptions& options, const PictureLimits& limits, GgufView* view)
    : family_(std::move(family)),
      text_model_(text_model),
      text_settings_(text_model, family_of(text_model)),
      limits_(limits),
      view_(view),
      model_(checkpoint, family_.names, options, view) {}

VisionModel TowerBuilder::describe() {
  check_picture_limits(limits_);
  check_text_model();
  VisionModel vision = family_.describe(*this);
  const size_t wanted = text_width() * (1 + text_settings_.count("n_deepstack_layers"));
  if (vision.row_width() != wanted)
    refuse_text_model(fmt::format("gives rows of {} numbers, and this model takes {}", vision.row_width(), wanted));

  vision.kind = family_.kind;
  vision.tower.trained_context = vision.max_patches;
  if (vision.projector) vision.projector->trained_context = vision.max_tile_rows;
  settings().accept("projector_type", vision.kind);
  vision.tower.notes = model_.finish_tower();

  Settings metadata = settings().as_gguf();
  metadata.set("general.architecture", std::string("clip"));
  metadata.set("clip.has_vision_encoder", true);
  metadata.set("clip.projector_type", vision.kind);
  metadata.set(activation_ == Activation::silu ? "clip.use_silu" : "clip.use_gelu", true);
  vision.settings = settings_as_text(metadata, limits_);
  if (view_ != nullptr) {
    view_->settings = std::move(metadata);
    settings().warn_of_extensions();
  }
  return vision;
}

void TowerBuilder::check_text_model() {
  const std::string_view family = family_name(text_model_);
  if (std::ranges::count(family_.decoders, family) == 0) {
    refuse_text_model(fmt::format("is a {} projector, for the family {}, and this model's is {}", family_.kind,
                                  fmt::join(family_.decoders, " or "), family));
  }
  if (!settings().from_gguf()) {
    const Checkpoint& folder = model_.checkpoint();
    settings().derive_size("projection_dim", ModelSettings(folder, family_of(folder)).size("embedding_length"));
  }
  if (const size_t made_for = settings().size("projection_dim"); made_for != text_width())
    refuse_text_model(fmt::format("is for a model of width {}, and this one's is {}", made_for, text_width()));
}

void TowerBuilder::refuse_text_model(std::string_view difference) const {
  fail("{} {}. Give {} the file that was made for this model.", model_.checkpoint().settings().source(), difference,
       remedy("--mmproj", "'mmproj'"));
}

size_t TowerBuilder::picture_side(std::string_view key, std::optional<size_t> fallback) {
  return size_within(settings(), key, kLongestPictureSide, fallback);
}

size_t TowerBuilder::merge_side(std::string_view key, std::optional<size_t> fallback) {
  return size_within(settings(), key, kLongestMergeSide, fallback);
}

void TowerBuilder::require(std::string_view key, const Settings::Value& value) {
  const auto& config = settings().config_to_read(key).values();
  const auto stated = config.find(key);
  if (stated == config.end() || has_value(stated->second, value)) return;
  settings().refuse(key, std::visit([](const auto& one) { return fmt::format("must be {}", one); }, value));
}

Activation TowerBuilder::activation(Activation usual_gelu) {
  const bool is_silu = settings().from_gguf() ? model_.checkpoint().settings().flag("clip.use_silu") == true
                                              : settings().text("activation") == "silu";
  activation_ = read_activation(settings(), is_silu ? Activation::silu : usual_gelu);
  return activation_;
}

PatchFormat TowerBuilder::patch_format(ResizeFilter usual_filter, size_t position_width) {
  require("image_processor.do_resize", true);
  require("image_processor.do_rescale", true);
  require("image_processor.rescale_factor", 1.0 / 255);
  PatchFormat format{.side = size_within(settings(), "patch_size", kLongestPatchSide),
                     .filter = read_resize_filter(settings(), usual_filter),
                     .position_width = position_width};
  const Settings::Reals means = read_colour_values(settings(), "image_mean", 0);
  const Settings::Reals deviations = read_colour_values(settings(), "image_std", 1);
  if (std::ranges::min(deviations) < 1e-6) settings().refuse("image_std", "should be above 0");
  for (size_t colour = 0; colour < 3; ++colour) {
    for (size_t byte = 0; byte < 256; ++byte)
      format.levels[colour][byte] =
          static_cast<float>((static_cast<double>(byte) / 255 - means[colour]) / deviations[colour]);
  }
  return format;
}

Value TowerBuilder::embed_patches(Value pixels, const std::vector<uint64_t>& gguf_shape,
                                  const Reordering& hugging_face_order) {
  Weight kernel = model_.flat_matrix("v.patch_embd", "weight", width(), pixels.width);
  if (!settings().from_gguf()) kernel.column_order = hugging_face_order;
  add_to_view({.name = "v.patch_embd.weight", .shape = gguf_shape, .parts = {kernel}});
  Projection projection{ops().add(kernel)};
  if (model_.has(top(), "v.patch_embd", "bias"))
    projection.bias = model_.vector(top(), "v.patch_embd", "bias", {width()});
  return ops().linear(pixels, {projection});
}

Weight TowerBuilder::position_table(const std::vector<uint64_t>& gguf_shape, const Reordering& hugging_face_order) {
  Weight table = model_.flat_matrix("v.position_embd", "weight", element_count(gguf_shape) / width(), width());
  if (!settings().from_gguf()) table.row_order = hugging_face_order;
  add_to_view({.name = "v.position_embd.weight", .shape = gguf_shape, .parts = {table}});
  return table;
}

Plan TowerBuilder::take_plan() { return std::move(std::exchange(ops(), {}).plan()); }

void TowerBuilder::add_to_view(GgufTensor tensor) {
  if (view_ != nullptr) view_->tensors.push_back(std::move(tensor));
}

}  // namespace samovar
