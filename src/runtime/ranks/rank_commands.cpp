#include "runtime/ranks/rank_commands.h"

#include "base/log.h"
#include "runtime/model.h"

namespace samovar {

Extras with_logits_buffers(size_t width, Extras extras) {
  extras.bytes_per_output += 2 * width * sizeof(float);
  return extras;
}

void log_piece(const cluster::Piece& piece, const MemoryPlan& memory, size_t thread_count) {
  const Plan& plan = piece.plan;
  const std::string prefix = fmt::format("R{}: ", memory.rank_name.substr(1));
  log_info("{}layers {} to {}, {} of weights{}. Kernels: {}. Threads: {}.", prefix, plan.first_layer,
           plan.first_layer + plan.layer_count - 1, format_bytes(memory.weights + memory.mapped),
           memory.repacks() ? "" : ", read from the file at each step", instruction_set(), thread_count);
  log_offload(memory, prefix);
}

}  // namespace samovar
