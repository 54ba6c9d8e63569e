#include "runtime/ranks/follower.h"

#include "cluster/cluster_backend.h"
#include "cluster/weight_transfer.h"
#include "cluster/wire.h"
#include "formats/weights_hash.h"
#include "runtime/placement/memory_fit.h"
#include "runtime/ranks/piece_loader.h"
#include "runtime/ranks/rank_commands.h"

namespace samovar {
namespace {

class Follower {
 public:
  explicit Follower(const FollowerOptions& options) : options_(options), link_(*options.model.ranks.link) {}

  void run() {
    for (cluster::Bytes message; !(message = link_.receive(0, cluster::Channel::commands)).empty();) {
      RankCommand command;
      cluster::Decoder::read(message, command, &tensors_);
      std::visit([this](auto& kind) { handle(kind); }, command);
    }
  }

 private:
  template <class Answer>
  void answer(const Answer& value) {
    send_value(link_, 0, cluster::Channel::replies, value);
  }

  void handle(rank_commands::Fit& command) {
    ModelOptions own = options_.model;
    own.quantize = command.quantize;
    command.wanted.budget = own.memory.budget;
    extras_ = with_logits_buffers(command.piece.outputs.size());
    extras_.rank_count = link_.size();
    plan_ = std::move(command.piece.plan);
    fitted_ = fit_to_memory(plan_, own, command.wanted, resident_memory(), extras_);
    fitted_.rank_name = link_.name(link_.rank());
    answer(fitted_);
  }

  void handle(const rank_commands::Measure& command) {
    answer(footprints_of_fitted(fitted_, plan_, options_.model, command.limits, extras_));
  }

  void handle(const rank_commands::Identify& /*command*/) {
    copy_.reset();
    if (const auto path = options_.find_copy()) copy_.emplace(Checkpoint::open(*path));
    answer(copy_ ? std::optional(ModelCopy{copy_->path().string(), weights_sha256(*copy_)}) : std::nullopt);
  }

  void handle(rank_commands::Load& command) {
    const auto team = std::make_shared<ThreadTeam>(options_.model.thread_placement());
    log_piece(command.piece, command.memory, team->size());
    log_placement(team->placement());
    std::optional<cluster::SuppliedWeights> supplied;
    if (copy_) {
      use_own_copy();
    } else {
      supplied.emplace(command.piece.plan, options_.store, link_);
    }
    const auto release = [&](cluster::Bytes bytes) {
      if (supplied) {
        supplied->release(bytes);
      } else {
        copy_->release(bytes);
      }
    };
    const CpuOptions cpu{
        .thread_count = team->size(), .copied = release, .repacks = command.memory.repacks(), .team = team};
    const auto runner = load_piece(std::move(command.piece), command.memory.offload, command.limits, cpu, link_);
    const auto have_changed = [&] { return supplied ? supplied->have_lost_bytes() : copy_->is_overwritten(); };
    link_.or_abandon([&] { follow_steps(*runner, link_, have_changed); });  // before freeing a GPU that may hang
    tensors_.clear();
  }

  // A piece arrives with stubs in place of its tensors. This points them at the local checkpoint's data.
  void use_own_copy() {
    for (auto& [name, stub] : tensors_) {
      if (const Tensor* own = copy_->find(name)) stub = *own;
    }
  }

  const FollowerOptions& options_;
  cluster::Link& link_;
  cluster::TensorStubs tensors_;
  Plan plan_;  // plan_, extras_ and fitted_ come from the last Fit command
  Extras extras_;
  MemoryPlan fitted_;
  std::optional<Checkpoint> copy_;
};

}  // namespace

void follow(const FollowerOptions& options) {
  options.model.ranks.link->or_abandon([&] { Follower(options).run(); });
}

}  // namespace samovar
