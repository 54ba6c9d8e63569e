// A model's vision tower before anything is loaded: its file and its plans, or the reason why there is none.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "formats/checkpoint.h"
#include "runtime/model_options.h"

namespace samovar {

class Vision {
 public:
  // Reads only headers. A tower that cannot be used is left out, unless it is required, in which case this throws.
  // `model` must outlive the result.
  Vision(const Checkpoint& model, const ModelOptions& options);

  const VisionModel* model() const { return model_ ? &*model_ : nullptr; }
  const Checkpoint* file() const { return model_ ? file_.get() : nullptr; }  // null unless the tower lies apart

  // Without a model: the cause and the remedy, as sentences.
  const std::string& absence() const { return absence_; }
  // What the user has not asked for, and should hear of. Usually empty.
  const std::string& warning() const { return warning_; }

  // For a memory that is short. with_max_rows() is the tower with a lower limit on a picture's rows.
  VisionModel with_max_rows(const Checkpoint& model, const ModelOptions& options, size_t max_rows) const;
  void shrink_to(VisionModel smaller);
  void leave_out(const std::string& cause);

 private:
  void open(const Checkpoint& model, const ModelOptions& options);
  VisionModel describe(const Checkpoint& model, const ModelOptions& options, const PictureLimits& limits) const;

  std::unique_ptr<Checkpoint> file_;
  std::optional<VisionModel> model_;
  std::string absence_;
  std::string warning_;
};

}  // namespace samovar
