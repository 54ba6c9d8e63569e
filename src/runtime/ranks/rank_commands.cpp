#include "runtime/ranks/rank_commands.h"

#include "base/log.h"
#include "runtime/model.h"

namespace samovar {

ExtraFootprint with_logits_buffers(size_t width, ExtraFootprint extras) {
  return [width, extras = std::move(extras)](const BackendLimits& limits) {
    Footprint more = extras ? extras(limits) : Footprint{};
    more.scratch += 2 * limits.outputs * width * sizeof(float);
    return more;
  };
}

void log_piece(const cluster::Piece& piece, const MemoryPlan& memory, size_t thread_count) {
  const Plan& plan = piece.plan;
  const std::string prefix = fmt::format("R{}: ", memory.rank_name.substr(1));
  log_info("{}layers {} to {}, {} of weights{}. Kernels: {}. Threads: {}.", prefix, plan.first_layer,
           plan.first_layer + plan.layer_count - 1, format_bytes(memory.weights + memory.mapped),
           memory.repacks() ? "" : ", read from the file at each step", instruction_set(), thread_count);
  log_offload(memory.offload, prefix);
}

}  // namespace samovar
