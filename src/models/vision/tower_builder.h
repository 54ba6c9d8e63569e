// TowerBuilder is what a tower's describe function works with. It is a ModelBuilder whose settings are an mmproj file's
// keys under "clip.vision.", and whose layers are under "v.blk.". To add a tower, write its file in this folder,
// declare it below and list it in vision_families.cpp; see docs/adding-a-family.md.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/model_builder.h"
#include "models/vision/patches.h"

namespace samovar {

class TowerBuilder;

struct TowerFamily {
  std::string_view kind;                   // an mmproj file's projector_type
  std::vector<std::string_view> decoders;  // the families of the text models that it serves
  VisionModel (*describe)(TowerBuilder& tower);
  Family names;  // its model_types are those of the whole model
};

TowerFamily smolvlm_tower();
TowerFamily gemma3_tower();
TowerFamily gemma4_tower();
TowerFamily gemma4_unified_tower();
TowerFamily qwen3_vl_tower();
TowerFamily pixtral_tower();

// Adds the aliases that most towers share. A family's own come first, and so win.
Family with_tower_aliases(Family names);

// Adds aliases whose Hugging Face names all begin with `module`.
void add_module_aliases(Family& names, std::string_view module, std::vector<TensorAlias> aliases);

class TowerBuilder {
 public:
  // `text_model` is the one that the tower is for. If `view` is given, it is filled with the tower as an mmproj file.
  TowerBuilder(const Checkpoint& checkpoint, const Checkpoint& text_model, TowerFamily family,
               const DescribeOptions& options, const PictureLimits& limits, GgufView* view);
  TowerBuilder(const TowerBuilder&) = delete;
  TowerBuilder& operator=(const TowerBuilder&) = delete;

  // Throws if the tower does not suit the text model, or has a setting or a tensor that nothing read.
  VisionModel describe();

  ModelBuilder& model() { return model_; }
  ModelSettings& settings() { return model_.settings(); }
  PlanBuilder& ops() { return model_.ops(); }
  Scope top() { return model_.top(); }
  Family& names() { return family_.names; }
  const PictureLimits& limits() const { return limits_; }
  const Checkpoint& text_model() const { return text_model_; }
  const ModelSettings& text_settings() const { return text_settings_; }

  size_t width() { return settings().size("embedding_length"); }
  size_t text_width() const { return text_settings_.size("embedding_length"); }
  // Like ModelSettings::size(), within limits: for a picture's side in pixels, and a merged square's side in patches.
  size_t picture_side(std::string_view key, std::optional<size_t> fallback = {});
  size_t merge_side(std::string_view key, std::optional<size_t> fallback = {});
  // Refuses a folder that gives this key of ModelSettings::config() another value.
  void require(std::string_view key, const Settings::Value& value);
  // An mmproj file says only whether it is SiLU or a GELU, and `usual_gelu` is the tower's kind of the latter.
  Activation activation(Activation usual_gelu);
  PatchFormat patch_format(ResizeFilter usual_filter, size_t position_width);

  // The convolution v.patch_embd, with its bias. `hugging_face_order` is that of a patch's pixels in a folder's kernel.
  Value embed_patches(Value pixels, const std::vector<uint64_t>& gguf_shape, const Reordering& hugging_face_order = {});
  // v.position_embd, for the host to read. Its rows are all of `gguf_shape` but the last dimension.
  Weight position_table(const std::vector<uint64_t>& gguf_shape, const Reordering& hugging_face_order = {});

  // The ops so far as a plan. The next op begins another.
  Plan take_plan();

  // For a tensor of the mmproj file that ModelBuilder does not add by itself.
  bool is_converting() const { return view_ != nullptr; }
  void add_to_view(GgufTensor tensor);

 private:
  void check_text_model();
  [[noreturn]] void refuse_text_model(std::string_view difference) const;

  TowerFamily family_;
  const Checkpoint& text_model_;
  ModelSettings text_settings_;
  PictureLimits limits_;
  GgufView* view_;
  ModelBuilder model_;
  Activation activation_ = Activation::gelu;
};

}  // namespace samovar
