#include "runtime/placement/model_footprints.h"

#include <algorithm>

#include "backends/gpu/gpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "runtime/placement/backend_factory.h"
#include "runtime/placement/devices.h"

namespace samovar {
namespace {

// A draft model serves at most this many requests at once. Larger batches are mostly compute-bound, so drafts rarely
// pay. A recurrent draft model serves fewer, since it needs two states for each.
constexpr size_t kMaxDraftSequences = 8;
constexpr size_t kMaxRecurrentDraftSequences = 4;

bool may_gather_rows(const Offload& offload) {
  return offload.gpus.size() == 1 && !offload.uses_cpu() &&
         driver_of(offload.gpus.front().gpu.device).collective_library() != nullptr;
}

}  // namespace

void add_footprints(const Footprints& more, Footprints& all) {
  const auto add = [](const Footprint& from, Footprint& to) {
    to.weights += from.weights;
    to.scratch += from.scratch;
    to.output += from.output;
    to.mapped += from.mapped;
    for (const Group group : kGroups) to.page[group] += from.page[group];
  };
  add(more.cpu, all.cpu);
  for (const FootprintOnGpu& each : more.gpus) {
    auto same = std::ranges::find(all.gpus, each.gpu.name(), [](const FootprintOnGpu& on) { return on.gpu.name(); });
    if (same == all.gpus.end()) same = all.gpus.insert(same, {each.gpu});
    add(each.footprint, same->footprint);
  }
}

Footprints footprints_with(const Offload& offload, const Offload& draft_offload, bool repacks, const Plan& plan,
                           const ModelOptions& options, const BackendLimits& limits, const Extras& extras) {
  Footprints all =
      options.backend == BackendKind::cpu
          ? footprints_of(plan, limits, offload, {.thread_count = options.thread_count, .repacks = repacks})
          : Footprints{reference_footprint(plan, limits)};
  all.cpu.scratch += limits.outputs * extras.bytes_per_output;
  if (may_gather_rows(offload)) all.gpus.front().footprint.scratch += gpu_gather_bytes(plan, limits, extras.rank_count);
  if (extras.draft_model != nullptr)
    add_footprints(draft_footprints(*extras.draft_model, limits, draft_offload, options), all);
  return all;
}

Footprints footprints_of_fitted(const MemoryPlan& fitted, const Plan& plan, const ModelOptions& options,
                                const BackendLimits& limits, const Extras& extras) {
  return footprints_with(fitted.offload, fitted.draft_offload, fitted.repacks(), plan, options, limits, extras);
}

BackendLimits draft_limits(const Plan& draft_model, const BackendLimits& limits, size_t parallel) {
  const size_t sequences =
      std::min(parallel, draft_model.is_recurrent() ? kMaxRecurrentDraftSequences : kMaxDraftSequences);
  return {.outputs = sequences,
          .context = limits.context,
          .pages = pages_for(limits.context),
          .states = draft_model.is_recurrent() ? 2 * sequences : 0};
}

Footprints draft_footprints(const Plan& draft, const BackendLimits& limits, const Offload& offload,
                            const ModelOptions& options) {
  return footprints_without_pool(draft, draft_limits(draft, limits, options.parallel), offload, options);
}

Footprints footprints_without_pool(const Plan& plan, const BackendLimits& limits, const Offload& offload,
                                   const ModelOptions& options) {
  const auto without_pool = [&](const Footprint& all) {
    return Footprint{all.weights, all.scratch + limits.outputs * all.output + limits.pages * all.page.full +
                                      limits.states * all.page.state};
  };
  Footprints footprints = footprints_of(plan, limits, offload, {.thread_count = options.thread_count});
  footprints.cpu = without_pool(footprints.cpu);
  for (FootprintOnGpu& each : footprints.gpus) each.footprint = without_pool(each.footprint);
  return footprints;
}

}  // namespace samovar
