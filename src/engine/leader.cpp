#include "engine/leader.h"

#include "base/log.h"
#include "cluster/cluster_backend.h"
#include "cluster/weight_transfer.h"
#include "cluster/wire.h"
#include "engine/deployment.h"
#include "engine/rank_orders.h"
#include "formats/weights_hash.h"

namespace samovar {
namespace {

template <class MakeOrder>
void tell_others(cluster::Link& link, MakeOrder order_for) {
  for (size_t rank = 1; rank < link.size(); ++rank)
    send_value(link, rank, cluster::Channel::orders, RankOrder(order_for(rank)));
}

template <class Answer>
std::vector<Answer> answers_of_others(cluster::Link& link) {
  std::vector<Answer> answers;
  for (size_t rank = 1; rank < link.size(); ++rank)
    answers.push_back(cluster::receive_value<Answer>(link, rank, cluster::Channel::replies));
  return answers;
}

// A rank sees a step chunk by chunk.
BackendLimits limits_of_a_rank(BackendLimits limits, size_t stages) {
  limits.rows /= stages;
  return limits;
}

// Returns those that have no copy of the model.
std::vector<size_t> compare_copies(const Checkpoint& checkpoint, cluster::Link& link) {
  tell_others(link, [](size_t) { return rank_orders::Identify{}; });
  const std::string hash = weights_sha256(checkpoint);
  std::vector<size_t> without;
  size_t rank = 1;
  for (const std::optional<ModelCopy>& copy : answers_of_others<std::optional<ModelCopy>>(link)) {
    if (!copy) without.push_back(rank);
    if (copy && copy->hash != hash) {
      fail("The models differ: {} has {} with the SHA-256 {}, but {} has {} with {}. Replace or remove that copy.",
           link.name(0), checkpoint.path().string(), hash, link.name(rank), copy->path, copy->hash);
    }
    ++rank;
  }
  return without;
}

}  // namespace

MemoryPlan fit_on_ranks(const Plan& plan, const ModelOptions& options, const MemoryOptions& wanted, uint64_t program,
                        const Extras& extras) {
  cluster::Link& link = *options.ranks.link;
  const std::vector<cluster::Piece> pieces = pieces_of(plan, options.ranks.split);
  const Extras with_logits = [&](const BackendLimits& limits) {
    Footprint more = extras(limits);
    more.scratch += 2 * limits.outputs * plan.output_width() * sizeof(float);
    return more;
  };
  const MemoryPlan own = fit(pieces.front().plan, options, wanted, program, with_logits);
  tell_others(link, [&](size_t rank) { return rank_orders::Fit{pieces[rank], wanted, options.quantize}; });

  MemoryOptions for_all = wanted;
  for_all.stages = options.ranks.stage_count(plan);
  MemoryPlan start{.offload = own.offload, .program = program, .rank_name = link.name(0)};
  start.other_ranks = answers_of_others<MemoryPlan>(link);
  return plan_memory(plan, for_all, std::move(start), [&](const BackendLimits& of_a_step) {
    const BackendLimits limits = limits_of_a_rank(of_a_step, for_all.stages);
    tell_others(link, [&](size_t) { return rank_orders::Measure{limits}; });
    Footprints all = footprints_as(own, pieces.front().plan, options, limits, with_logits);
    all.other_ranks = answers_of_others<Footprints>(link);
    return all;
  });
}

std::unique_ptr<Backend> start_on_ranks(const Plan& plan, const Checkpoint& checkpoint, const MemoryPlan& memory,
                                        const RankOptions& ranks, const CpuOptions& cpu) {
  cluster::Link& link = *ranks.link;
  const std::vector<size_t> without_copies = compare_copies(checkpoint, link);
  log_info("The model is split by {} over {} ranks.", ranks.split.name(), link.size());
  return link.or_abandon([&] {
    std::vector<cluster::Piece> pieces = pieces_of(plan, ranks.split);
    const BackendLimits limits = limits_of_a_rank(memory.limits, ranks.stage_count(plan));
    report_piece(pieces.front(), memory, cpu.thread_count);
    tell_others(link, [&](size_t rank) {
      return rank_orders::Load{pieces[rank], memory.other_ranks[rank - 1], limits};
    });
    supply_weights(pieces, without_copies, link, *cpu.team, cpu.copied);
    auto own = std::make_unique<cluster::PieceRunner>(
        std::move(pieces.front()), memory.offload.placement, limits, link,
        [&](const Plan& piece) { return partners_for(piece, limits, memory.offload, cpu); });
    return lead_steps(std::move(own), {plan.output_width(), limits.outputs, ranks.chunk_count(plan)}, link);
  });
}

}  // namespace samovar
