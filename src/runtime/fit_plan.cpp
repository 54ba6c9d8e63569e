// Where the memory is short, a model gives up what is only on by default, in this order:
//   1. its largest pictures, if it does not fit, or for a longer context or the tower's place on a GPU;
//   2. its prediction block, if that makes it fit or lets its weights be packed;
//   3. its vision tower, for the same reasons or for a usable context.
#include <tuple>

#include "base/remedy.h"
#include "runtime/model.h"

namespace samovar {
namespace {

constexpr std::array<size_t, 2> kSmallerPictureRows{2048, 1024};
constexpr size_t kContextBeforeLargePictures = 16384;
constexpr size_t kContextBeforeAnyPictures = 4096;

// Compares plans. A context counts up to `useful_context` tokens.
std::tuple<bool, bool, size_t> quality_of(const MemoryPlan& memory, size_t useful_context = 0) {
  if (!memory.fits()) return {};
  return {true, memory.repacks(), std::min(memory.limits.context, useful_context)};
}

bool lacks_nothing(const MemoryPlan& memory, size_t useful_context = 0) {
  return quality_of(memory, useful_context) == std::tuple(true, true, useful_context);
}

class PlanFitter {
 public:
  PlanFitter(Plan& plan, const Checkpoint& checkpoint, const ModelOptions& options, uint64_t program,
             const Companions& companions)
      : plan_(plan),
        checkpoint_(checkpoint),
        options_(options),
        program_(program),
        companions_(companions),
        memory_(memory_for(plan, options, program, companions.draft, tower())) {}

  MemoryPlan fit() && {
    const VisionOptions& vision = options_.vision;
    if (tower() != nullptr && !vision.limits.max_rows) shrink_pictures();
    if (plan_.draft_pass && options_.prediction == Prediction::automatic && !options_.draft_model) drop_prediction();
    if (tower() != nullptr && !vision.is_required) drop_tower();
    return std::move(memory_);
  }

 private:
  const VisionModel* tower() const { return companions_.vision == nullptr ? nullptr : companions_.vision->model(); }

  // A context that the user has set, or that is all the model has, cannot get longer.
  size_t useful_context(size_t most) const {
    return options_.memory.context ? 0 : std::min(most, options_.memory.default_context(plan_));
  }

  void shrink_pictures() {
    const size_t context = useful_context(kContextBeforeLargePictures);
    const auto is_placed = [&](const MemoryPlan& memory) {
      return memory.tower_gpu || !memory.offload.uses_gpu() || !options_.vision.may_use_gpu;
    };
    const auto quality = [&](const MemoryPlan& memory) {
      const auto [fits, repacks, tokens] = quality_of(memory, context);
      return std::tuple(fits, repacks, is_placed(memory), tokens);
    };
    for (const size_t rows : kSmallerPictureRows) {
      if (lacks_nothing(memory_, context) && is_placed(memory_)) return;
      if (tower()->max_tile_rows <= rows || options_.vision.limits.min_rows > rows) continue;
      VisionModel smaller = companions_.vision->with_max_rows(checkpoint_, options_, rows);
      MemoryPlan memory = memory_for(plan_, options_, program_, companions_.draft, &smaller);
      if (quality(memory) <= quality(memory_) && memory_.fits()) continue;
      memory_ = std::move(memory);
      companions_.vision->shrink_to(std::move(smaller));
    }
  }

  void drop_prediction() {
    if (lacks_nothing(memory_)) return;
    ModelOptions without = options_;
    without.prediction = Prediction::off;
    Plan smaller = plan_for(checkpoint_, without, nullptr, tower());
    MemoryPlan memory = memory_for(smaller, without, program_, nullptr, tower());
    if (quality_of(memory) <= quality_of(memory_)) return;
    memory_ = std::move(memory);
    plan_ = std::move(smaller);
    plan_.notes.emplace_back("Multi-token prediction is off. The memory has no room for its block.");
  }

  void drop_tower() {
    const size_t context = useful_context(kContextBeforeAnyPictures);
    if (lacks_nothing(memory_, context)) return;
    Plan blind = plan_for(checkpoint_, options_, companions_.prediction_file);
    MemoryPlan memory =
        fit_plan(blind, checkpoint_, options_, program_, {companions_.prediction_file, companions_.draft});
    if (quality_of(memory, context) <= quality_of(memory_, context)) return;
    memory_ = std::move(memory);
    plan_ = std::move(blind);
    companions_.vision->leave_out(fmt::format("The memory has no room for it. Raise {}, or set a low {}.",
                                              remedy("--memory", "'memory'"),
                                              remedy("-c or --image-max-tokens", "'context' or 'picture_max_tokens'")));
  }

  Plan& plan_;
  const Checkpoint& checkpoint_;
  const ModelOptions& options_;
  const uint64_t program_;
  const Companions companions_;
  MemoryPlan memory_;
};

}  // namespace

MemoryPlan fit_plan(Plan& plan, const Checkpoint& checkpoint, const ModelOptions& options, uint64_t program,
                    const Companions& companions) {
  return PlanFitter(plan, checkpoint, options, program, companions).fit();
}

}  // namespace samovar
