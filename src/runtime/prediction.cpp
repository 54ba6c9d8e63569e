#include "runtime/prediction.h"

#include "models/families.h"

namespace samovar {
namespace {

// The plan of a rank has one pass. Returns what the user would have to leave out.
std::optional<std::string_view> cause_of_ranks(const ModelOptions& options) {
  if (options.ranks.link) return "mpirun";
  if (options.device.split == DeviceOptions::Split::tensor) return "-sm tensor";
  return std::nullopt;
}

}  // namespace

std::unique_ptr<Checkpoint> open_prediction_file(const ModelOptions& options) {
  if (!options.draft_model) return nullptr;
  auto file = std::make_unique<Checkpoint>(Checkpoint::open(*options.draft_model));
  return is_prediction_file(*file) ? std::move(file) : nullptr;
}

Plan describe_with_prediction(const Checkpoint& model, const Checkpoint* file, const ModelOptions& options,
                              bool with_media) {
  const DescribeOptions alone{options.quantize, options.purpose, options.ignores_unknown, false, with_media};
  const auto without_block = [&](const std::string& cause) {
    Plan plan = describe_model(model, alone);
    plan.notes.push_back(fmt::format("Multi-token prediction is off. {}", cause));
    return plan;
  };
  if (options.prediction == Prediction::off || options.speculation.max_draft_tokens == 0)
    return file == nullptr ? describe_model(model, alone) : without_block("The file of -md is not used.");

  const bool is_required = options.prediction == Prediction::required || file != nullptr;
  DescribeOptions with_own = alone;
  with_own.with_prediction = file == nullptr;
  Plan plan;
  try {
    plan = describe_model(model, with_own);
  } catch (const Error& error) {
    if (is_required) throw;
    return without_block(error.what());  // which throws again, unless the fault lies in the block
  }
  if (file != nullptr && !pooling_of(model, options.purpose)) add_prediction_file(plan, model, *file, alone);

  if (!plan.draft_pass) {
    if (is_required)
      plan.notes.emplace_back("Multi-token prediction is off. The model has no block that samovar can run.");
    return plan;
  }
  if (const std::optional<std::string_view> cause = cause_of_ranks(options)) {
    if (!is_required) return without_block("It does not work in a model that is split among ranks or by tensor.");
    fail("Multi-token prediction does not work in a model that is split among ranks or by tensor. Leave out {} or {}.",
         *cause, file != nullptr ? "-md" : "--spec-type draft-mtp");
  }
  if (options.draft_model && !is_required) return without_block("The draft model drafts instead; --mtp uses both.");
  return plan;
}

}  // namespace samovar
