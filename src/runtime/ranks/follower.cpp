#include "runtime/ranks/follower.h"

#include "cluster/cluster_backend.h"
#include "cluster/weight_transfer.h"
#include "cluster/wire.h"
#include "formats/weights_hash.h"
#include "runtime/placement/deployment.h"
#include "runtime/placement/fitting.h"
#include "runtime/ranks/rank_commands.h"

namespace samovar {
namespace {

class Follower {
 public:
  explicit Follower(const FollowerOptions& options) : options_(options), link_(*options.model.ranks.link) {}

  void run() {
    for (cluster::Bytes message; !(message = link_.receive(0, cluster::Channel::commands)).empty();) {
      RankCommand order;
      cluster::Decoder::read(message, order, &tensors_);
      std::visit([this](auto& kind) { obey(kind); }, order);
    }
  }

 private:
  template <class Answer>
  void answer(const Answer& value) {
    send_value(link_, 0, cluster::Channel::replies, value);
  }

  void obey(rank_commands::Fit& order) {
    ModelOptions own = options_.model;
    own.quantize = order.quantize;
    order.wanted.budget = own.memory.budget;
    extras_ = with_copies_of_logits(order.piece.outputs.size());
    plan_ = std::move(order.piece.plan);
    fitted_ = fit(plan_, own, order.wanted, resident_memory(), extras_);
    fitted_.rank_name = link_.name(link_.rank());
    answer(fitted_);
  }

  void obey(const rank_commands::Measure& order) {
    answer(footprints_as(fitted_, plan_, options_.model, order.limits, extras_));
  }

  void obey(const rank_commands::Identify& /*order*/) {
    copy_.reset();
    if (const auto path = options_.find_copy()) copy_.emplace(Checkpoint::open(*path));
    answer(copy_ ? std::optional(ModelCopy{copy_->path().string(), weights_sha256(*copy_)}) : std::nullopt);
  }

  void obey(rank_commands::Load& order) {
    const size_t thread_count = usable_thread_count(options_.model.thread_count);
    report_piece(order.piece, order.memory, thread_count);
    std::optional<cluster::SuppliedWeights> supplied;
    copy_ ? use_own_copy() : static_cast<void>(supplied.emplace(order.piece.plan, options_.store, link_));
    const CpuOptions cpu{
        .thread_count = thread_count,
        .copied = [&](cluster::Bytes bytes) { supplied ? supplied->release(bytes) : copy_->release(bytes); },
        .repacks = order.memory.repacks(),
        .team = std::make_shared<ThreadTeam>(thread_count)};
    const Offload& offload = order.memory.offload;
    cluster::PieceRunner runner(std::move(order.piece), offload.placement, order.limits, link_, [&](const Plan& piece) {
      return backend_parts_for(piece, order.limits, offload, cpu);
    });
    follow_steps(runner, link_, [&] { return supplied ? supplied->have_lost_bytes() : copy_->is_overwritten(); });
    tensors_.clear();
  }

  void use_own_copy() {
    for (auto& [name, stub] : tensors_) {
      if (const Tensor* own = copy_->find(name)) stub = *own;
    }
  }

  const FollowerOptions& options_;
  cluster::Link& link_;
  cluster::TensorStubs tensors_;
  Plan plan_;  // these three are of the last Fit
  Extras extras_;
  MemoryPlan fitted_;
  std::optional<Checkpoint> copy_;
};

}  // namespace

void follow(const FollowerOptions& options) {
  options.model.ranks.link->or_abandon([&] { Follower(options).run(); });
}

}  // namespace samovar
