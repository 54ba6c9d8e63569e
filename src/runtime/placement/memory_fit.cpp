#include "runtime/placement/memory_fit.h"

#include <algorithm>

#include "runtime/placement/backend_factory.h"
#include "runtime/placement/layer_search.h"
#include "runtime/vision/tower_placement.h"

namespace samovar {
namespace {

// Without -c, fewer layers are offloaded if that is needed to leave the GPUs room for this many tokens of context.
constexpr size_t kMinOffloadContext = 8192;

bool uses_only_discrete_gpus(const Offload& offload) {
  return std::ranges::none_of(offload.gpus, [](const GpuLayers& part) { return part.gpu.device.uses_host_memory(); });
}

// A GPU that shares the host's memory would only hold a second copy of a table.
bool has_embedding_on_discrete_gpu(const Plan& plan, const Offload& offload) {
  for (size_t op = 0; op < plan.ops.size(); ++op) {
    if (std::holds_alternative<ops::Embed>(plan.ops[op].kind) && offload.placement[op] >= Side::device)
      return uses_only_discrete_gpus(offload);
  }
  return false;
}

// The sets of GPUs to try for a draft model: those that the user names, or else each by itself, starting with those
// that the target model uses.
std::vector<GpuCandidates> draft_candidates(const GpuCandidates& all, const Offload& target) {
  if (all.uses_all) return {all};
  std::vector<Gpu> gpus = all.gpus;
  std::stable_partition(gpus.begin(), gpus.end(),
                        [&](const Gpu& gpu) { return target.part_on(gpu.name()) != nullptr; });
  std::vector<GpuCandidates> sets;
  sets.reserve(gpus.size());
  for (const Gpu& gpu : gpus) sets.push_back({.gpus = {gpu}, .options = all.options});
  return sets;
}

// One attempt to fit a model, with the GPUs that the roster offers at the time.
class Fitter {
 public:
  Fitter(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted, uint64_t program,
         const Extras& extras, const GpuRoster& roster)
      : plan_(plan),
        options_(options),
        wanted_(wanted),
        program_(program),
        extras_(extras),
        roster_(roster),
        candidates_(roster.for_model()),
        notes_(candidates_.notes) {
    MemoryOptions unbounded = wanted;
    unbounded.budget = UINT64_MAX;
    largest_ = plan_memory(plan, unbounded, {}, [](const BackendLimits&) { return Footprints{}; }).limits;
    const size_t minimum = wanted.shortest_default_context.value_or(kMinOffloadContext);
    shortest_.context = wanted.context.value_or(std::min(largest_.context, minimum));
    if (extras.draft_model != nullptr) choices_.draft = Offload::on_cpu(*extras.draft_model);
    if (extras.vision != nullptr) choices_.tower = tower_footprints(*extras.vision, {}, options);
  }

  MemoryPlan fit() && {
    choose_target_layers();
    if (extras_.vision != nullptr && options_.vision.may_use_gpu && offload().uses_gpu()) choose_tower_gpu();
    if (extras_.draft_model != nullptr) place_draft_model();
    note_layers();
    MemoryPlan memory = plan_with(wanted_, offload(), choices_);
    const bool may_skip_repacking = !options_.repacks && !options_.quantize && options_.backend == BackendKind::cpu;
    if (may_skip_repacking && !memory.weights_fit()) {
      choices_.repacks = false;
      memory = plan_with(wanted_, offload(), choices_);
    }
    const DeviceOptions& device = options_.device;
    if (memory.offload.uses_gpu() && !device.saves_memory && !device.is_estimate()) spend_spare_memory(memory);
    memory.offload.notes = std::move(notes_);
    return memory;
  }

 private:
  // All that is chosen besides the target model's layers.
  struct Choices {
    Offload draft;
    bool repacks = true;
    size_t step_factor = 1;
    bool embeds_on_gpu = false;
    std::optional<Gpu> tower_gpu;
    Footprints tower;
  };

  Offload offload() const { return layers_ ? layers_->offload : Offload::on_cpu(plan_); }

  MemoryPlan plan_with(const MemoryOptions& wanted, const Offload& offload, const Choices& choices) const {
    const auto footprints = [&](const BackendLimits& limits) {
      Footprints all = footprints_with(offload, choices.draft, choices.repacks, plan_, options_, limits, extras_);
      add_footprints(choices.tower, all);
      return all;
    };
    return plan_memory(
        plan_, wanted,
        {.offload = offload, .draft_offload = choices.draft, .tower_gpu = choices.tower_gpu, .program = program_},
        footprints, choices.step_factor);
  }

  Trial trial_with(const Choices& choices) const {
    const auto taken = [this, choices](const Gpu& gpu) {
      uint64_t bytes = wanted_.device_margin;
      if (choices.draft.uses_gpu()) bytes = std::max(measure_draft(choices.draft).use_on(gpu.name()).with(0), bytes);
      for (const auto& [tower_gpu, tower] : choices.tower.gpus)
        bytes += tower_gpu.name() == gpu.name() ? tower.weights + tower.scratch : 0;
      return bytes;
    };
    return {[this, choices](const Offload& tried) { return plan_with(shortest_, tried, choices); }, taken,
            choices.embeds_on_gpu, options_.device.is_estimate()};
  }

  // The memory of the draft model alone.
  MemoryPlan measure_draft(const Offload& tried) const {
    const Plan& draft = *extras_.draft_model;
    MemoryOptions alone = shortest_;
    alone.caps_context = true;
    MemoryPlan memory =
        plan_memory(draft, alone, {.offload = tried, .program = program_},
                    [&](const BackendLimits& limits) { return draft_footprints(draft, limits, tried, options_); });
    memory.limits = draft_limits(draft, memory.limits, options_.parallel);
    return memory;
  }

  void choose_target_layers() {
    if (!candidates_.gpus.empty()) layers_ = choose_layers(plan_, candidates_, largest_, trial_with(choices_));
  }

  bool fit_beside(const Offload& draft) {
    Choices choices = choices_;
    choices.draft = draft;
    return adopt(std::move(choices));
  }

  // Takes these choices if the target model then keeps its layers, on the same GPUs.
  bool adopt(Choices choices) {
    if (layers_ && layers_->offload.uses_gpu()) {
      std::optional<Offload> offload = divide_layers(layers_->placer, layers_->count, trial_with(choices));
      if (!offload) return false;
      layers_->offload = std::move(*offload);
    }
    choices_ = std::move(choices);
    return true;
  }

  // The tower goes to one of the model's GPUs, if that costs no layer. The last comes first, since it often has fewest.
  void choose_tower_gpu() {
    std::vector<GpuLayers> parts = offload().gpus;
    std::ranges::reverse(parts);
    const auto can_run = [](const PlacedPlan& each) { return gpus_can_run(each.plan, each.limits, each.offload); };
    bool is_supported = false;
    for (const GpuLayers& part : parts) {
      if (!std::ranges::all_of(place_tower(*extras_.vision, part.gpu), can_run)) continue;
      is_supported = true;
      Choices choices = choices_;
      choices.tower_gpu = part.gpu;
      choices.tower = tower_footprints(*extras_.vision, part.gpu, options_);
      if (adopt(std::move(choices))) return;
    }
    notes_.emplace_back(is_supported
                            ? "The vision tower runs on the CPU, since the GPU has no room for it beside the model's "
                              "layers. A lower -c, -ngl or --image-max-tokens makes room."
                            : "The vision tower runs on the CPU, since it exceeds the GPU's limits. A lower "
                              "--image-max-tokens may help.");
  }

  // A layer on the CPU slows every step, while drafts may or may not pay. So by default the draft model costs no layer.
  void place_draft_model() {
    const DeviceOptions& device = options_.device;
    if (device.draft_layers == 0U || device.draft_names == "none") return;
    if (!offload().uses_gpu() && !device.places_draft_first()) return;
    const GpuCandidates all = roster_.for_draft_model();
    if (all.gpus.empty()) return notes_.push_back("The draft model runs on the CPU, since there is no GPU for it.");

    const Plan& draft = *extras_.draft_model;
    const Trial alone{[this](const Offload& tried) { return measure_draft(tried); }};
    std::optional<LayerChoice> best;
    for (const GpuCandidates& gpus : draft_candidates(all, offload())) {
      LayerChoice choice = choose_layers(draft, gpus, draft_limits(draft, largest_, options_.parallel), alone);
      if (choice.count == choice.placer.wanted_layers() && fit_beside(choice.offload)) return note_draft(choice, alone);
      if (!best || choice.offload.layers > best->offload.layers) best = std::move(choice);
    }
    if (device.places_draft_first()) return place_draft_first(best.value(), alone);
    notes_.emplace_back(
        "The draft model runs on the CPU, since the GPU has no room for it beside the model's layers. A lower -c makes "
        "room, and -ngld all puts the draft model first.");
  }

  void place_draft_first(const LayerChoice& draft, const Trial& alone) {
    const size_t layers_before = offload().layers;
    choices_.draft = draft.offload;
    note_draft(draft, alone);
    choose_target_layers();
    if (offload().layers >= layers_before) return;
    notes_.push_back(
        fmt::format("The draft model takes the room of {} of the model's layers. Leave out -ngld and -devd to put the "
                    "model first.",
                    layers_before - offload().layers));
  }

  void note_draft(const LayerChoice& draft, const Trial& alone) {
    std::vector<std::string> notes = draft.placer.notes();
    if (const std::optional<std::string> shortage = shortage_note(draft, alone)) notes.push_back(*shortage);
    for (const std::string& note : notes) notes_.push_back("Draft model: " + note);
  }

  void note_layers() {
    if (options_.device.split == DeviceOptions::Split::tensor) {
      notes_.emplace_back("-sm tensor and -sm row have no effect without several GPUs, or several ranks under mpirun.");
    }
    if (!layers_) return;
    std::ranges::copy(layers_->placer.notes(), std::back_inserter(notes_));
    if (const auto shortage = shortage_note(*layers_, trial_with(choices_))) notes_.push_back(*shortage);
    if (!candidates_.uses_all || !layers_->offload.uses_gpu()) return;
    for (const Gpu& gpu : candidates_.gpus) {
      if (layers_->offload.part_on(gpu.name()) == nullptr) notes_.push_back(gpu.name() + " gets none of the layers.");
    }
  }

  // Makes each further choice that costs no layer, as long as 7/8 of the context are left.
  void spend_spare_memory(MemoryPlan& memory) {
    const size_t least_context = memory.limits.context - memory.limits.context / 8;
    const auto try_with = [&](const auto& change) {
      Choices choices = choices_;
      change(choices);
      const std::optional<Offload> offload =
          divide_layers(layers_.value().placer, layers_.value().count, trial_with(choices));
      if (!offload) return;
      MemoryPlan changed = plan_with(wanted_, *offload, choices);
      if (!changed.fits() || changed.limits.context < least_context) return;
      if (!gpus_can_run(plan_, changed.limits, changed.offload)) return;
      memory = std::move(changed);
      choices_ = std::move(choices);
    };
    // Ranks agree on a step's size later, and always take the usual one.
    if (!options_.ranks.link && is_wholly_on_discrete_gpus(memory.offload))
      try_with([](Choices& choices) { choices.step_factor = kGpuStepFactor; });
    if (has_embedding_on_discrete_gpu(plan_, memory.offload) && !rules_keep_embeddings_on_host(plan_, options_.device))
      try_with([](Choices& choices) { choices.embeds_on_gpu = true; });
  }

  const Plan& plan_;
  const ModelOptions& options_;
  const MemoryOptions& wanted_;
  const uint64_t program_;
  const Extras& extras_;
  const GpuRoster& roster_;
  const GpuCandidates candidates_;
  std::vector<std::string> notes_;
  BackendLimits largest_;
  MemoryOptions shortest_ = wanted_;  // with the context that the layers must leave room for
  Choices choices_{.repacks = options_.repacks.value_or(true)};
  std::optional<LayerChoice> layers_;  // empty if there is no GPU to choose
};

}  // namespace

bool is_wholly_on_discrete_gpus(const Offload& offload) {
  return !offload.uses_cpu() && uses_only_discrete_gpus(offload);
}

// A GPU is checked only once a placement needs it. If it disappoints, the placement starts over.
MemoryPlan fit_to_memory(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted, uint64_t program,
                         const Extras& extras) {
  DeviceOptions device = options.device;
  if (options.backend == BackendKind::reference) device.names = "none";
  if (extras.draft_model == nullptr) {
    device.draft_names.reset();
    device.draft_layers.reset();
  }
  GpuRoster roster(std::move(device));
  while (true) {
    MemoryPlan memory = Fitter(plan, options, wanted, program, extras, roster).fit();
    if (!roster.prove(memory.offload, plan)) continue;
    if (extras.draft_model != nullptr && !roster.prove(memory.draft_offload, *extras.draft_model)) continue;
    const auto passes = [&](const PlacedPlan& each) { return roster.prove(each.offload, each.plan); };
    if (memory.tower_gpu && !std::ranges::all_of(place_tower(*extras.vision, memory.tower_gpu), passes)) continue;
    std::vector<std::string>& notes = memory.offload.notes;
    notes.insert(notes.begin(), roster.notes().begin(), roster.notes().end());
    memory.offload.passed_over.assign(roster.failures().begin(), roster.failures().end());
    return memory;
  }
}

}  // namespace samovar
