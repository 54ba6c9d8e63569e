#include "runtime/ranks/leader.h"

#include <numeric>

#include "base/log.h"
#include "cluster/cluster_backend.h"
#include "cluster/weight_transfer.h"
#include "cluster/wire.h"
#include "formats/weights_hash.h"
#include "runtime/placement/deployment.h"
#include "runtime/ranks/rank_commands.h"

namespace samovar {
namespace {

constexpr size_t kMostRounds = 4;  // in which ranks choose anew

template <class MakeOrder>
void tell_others(cluster::Link& link, MakeOrder order_for) {
  for (size_t rank = 1; rank < link.size(); ++rank)
    send_value(link, rank, cluster::Channel::commands, RankCommand(order_for(rank)));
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

// A rank chooses by its own piece, but the pool is measured in the whole model's pages, and can cost it more.
void allow_for(const MemoryPlan& together, const MemoryPlan& alone, MemoryOptions& wish) {
  const auto excess = [](uint64_t need, uint64_t expected) { return need - std::min(need, expected); };
  wish.buffers += excess(together.total(), alone.total());
  wish.device_margin += excess(together.device_total(), alone.device_total());
}

void report_split(const Plan& plan, const std::vector<cluster::Piece>& pieces, const cluster::Split& split) {
  const auto heads_in = [](const Plan& some) {
    return std::transform_reduce(some.kv_caches.begin(), some.kv_caches.end(), size_t{0}, std::plus(),
                                 std::mem_fn(&KvCache::head_count));
  };
  size_t kept = 0;
  for (const cluster::Piece& piece : pieces) kept += heads_in(piece.plan);
  log_info("The model is split by {} over {} ranks.", split.name(), pieces.size());
  if (kept > heads_in(plan))
    log_info("Several ranks read the same keys and values, so together they cache {} heads for the model's {}.", kept,
             heads_in(plan));
}

// Returns those that have no copy of the model.
std::vector<size_t> compare_copies(const Checkpoint& checkpoint, cluster::Link& link) {
  tell_others(link, [](size_t) { return rank_commands::Identify{}; });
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
  const Extras with_logits = with_copies_of_logits(plan.output_width(), extras);
  MemoryOptions for_all = wanted;
  for_all.stages = options.ranks.stage_count(plan);
  const auto footprints = [&](const MemoryPlan& own, const BackendLimits& of_a_step) {
    const BackendLimits limits = limits_of_a_rank(of_a_step, for_all.stages);
    tell_others(link, [&](size_t) { return rank_commands::Measure{limits}; });
    Footprints all = footprints_as(own, pieces.front().plan, options, limits, with_logits);
    all.other_ranks = answers_of_others<Footprints>(link);
    return all;
  };

  std::vector<MemoryOptions> wishes(link.size(), wanted);
  for (size_t rank = 1; rank < link.size(); ++rank) wishes[rank].buffers = 0;
  for (size_t round = 1;; ++round) {
    const MemoryPlan own = fit(pieces.front().plan, options, wishes.front(), program, with_logits);
    tell_others(link, [&](size_t rank) { return rank_commands::Fit{pieces[rank], wishes[rank], options.quantize}; });
    const std::vector<MemoryPlan> others = answers_of_others<MemoryPlan>(link);
    MemoryPlan memory = plan_memory(
        plan, for_all, {.offload = own.offload, .program = program, .rank_name = link.name(0), .other_ranks = others},
        [&](const BackendLimits& limits) { return footprints(own, limits); });
    if (memory.fits() || round == kMostRounds) return memory;
    allow_for(memory, own, wishes.front());
    for (size_t i = 0; i < others.size(); ++i) allow_for(memory.other_ranks[i], others[i], wishes[i + 1]);
  }
}

std::unique_ptr<Backend> start_on_ranks(const Plan& plan, const Checkpoint& checkpoint, const MemoryPlan& memory,
                                        const RankOptions& ranks, const CpuOptions& cpu) {
  cluster::Link& link = *ranks.link;
  const std::vector<size_t> without_copies = compare_copies(checkpoint, link);
  return link.or_abandon([&] {
    std::vector<cluster::Piece> pieces = pieces_of(plan, ranks.split);
    const BackendLimits limits = limits_of_a_rank(memory.limits, ranks.stage_count(plan));
    report_split(plan, pieces, ranks.split);
    report_piece(pieces.front(), memory, cpu.thread_count);
    tell_others(link, [&](size_t rank) {
      return rank_commands::Load{pieces[rank], memory.other_ranks[rank - 1], limits};
    });
    supply_weights(pieces, without_copies, link, *cpu.team, cpu.copied);
    auto own = std::make_unique<cluster::PieceRunner>(
        std::move(pieces.front()), memory.offload.placement, limits, link,
        [&](const Plan& piece) { return backend_parts_for(piece, limits, memory.offload, cpu); });
    return lead_steps(std::move(own), {plan.output_width(), limits.outputs, ranks.chunk_count(plan)}, link);
  });
}

}  // namespace samovar
