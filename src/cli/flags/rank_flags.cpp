#include "cli/flags/rank_flags.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/log.h"
#include "cli/flags/storage_flags.h"
#include "runtime/ranks/follower.h"

namespace samovar::cli {
namespace {

constexpr double kMaxProportion = 1e12;

std::vector<double> read_proportions(std::string text) {
  std::ranges::replace(text, '/', ',');
  std::vector<double> proportions;
  for (const std::string& item : split_list(text)) {
    proportions.push_back(read_real(item));
    if (!(proportions.back() >= 0 && proportions.back() < kMaxProportion))
      throw Expected("a number above 0 for each rank");
  }
  return proportions;
}

// Ranks on one machine all see the same free memory, so each takes an equal part of it.
uint64_t share_of_free_memory(const cluster::Link& link) {
  size_t local_ranks = 0;
  for (size_t rank = 0; rank < link.size(); ++rank) local_ranks += link.host(rank) == link.host(link.rank()) ? 1 : 0;
  return available_memory() / std::max<size_t>(local_ranks, 1) + resident_memory();
}

std::optional<std::filesystem::path> local_copy_of(const ModelSource& source) {
  if (!source.hub_name.empty()) return find_cached_model(source.hub_name);
  const std::filesystem::path path = source.path;
  std::error_code ignored;
  const bool is_empty_folder = is_directory(path, ignored) && std::filesystem::is_empty(path, ignored);
  return exists(path, ignored) && !is_empty_folder ? std::optional(path) : std::nullopt;
}

}  // namespace

void RankFlags::declare(Command& command) {
  command.section("Several machines (under mpirun)");
  command.option("-sm,--split-mode", "MODE",
                 "layer (default): pipeline parallelism; tensor: tensor parallelism; none: no split",
                 [this](const std::string& value) {
                   const size_t choice = read_choice(value, {"layer", "tensor", "none", "row"});
                   is_unsplit_ = choice == 2;
                   const auto mode = choice == 0 ? cluster::SplitMode::layer : cluster::SplitMode::tensor;
                   mode_ = is_unsplit_ ? std::nullopt : std::optional(mode);
                 });
  command.option("-ts,--tensor-split", "N,N,...", "The ranks' shares, as in 3,1 (default: even)",
                 [this](const std::string& value) { proportions_ = read_proportions(value); });
  command.option("--weights-dir", "DIR", "Where a rank without the model keeps its share (~/.cache/samovar/weights)",
                 into_path(store_.folder));
  command.option("--weights-disk", "SIZE", "That folder's size, in MiB or as in 100G (64G)",
                 [this](const std::string& value) { store_.size = read_mebibytes(value); });
  command.option(
      "--rank-timeout", "SECONDS", "The job ends if a rank is silent for so long (10)",
      [this](const std::string& value) { joining_.patience = std::chrono::seconds(read_integer(value, 3)); });
}

cluster::Split RankFlags::split_over(size_t count) const {
  const size_t used = proportions_.size() - std::ranges::count(proportions_, 0.0);
  if (count == 1 && (used <= 1 || is_unsplit_)) {
    if (proportions_.size() > 1)
      log_info("--tensor-split has no effect on a single process. --device chooses its GPU.");
    return {cluster::SplitMode::layer, {1}};
  }
  if (count == 1) {
    fail(
        "--tensor-split has shares for several GPUs, but there is one process, which uses one. Leave it out, or let "
        "mpirun start a rank for each.");
  }
  if (used < proportions_.size()) fail("--tensor-split has a share of 0. Give a number above 0 for each rank.");
  if (!proportions_.empty() && proportions_.size() != count) {
    fail("--tensor-split has {} shares, but there are {} ranks. Give one for each rank that mpirun starts.",
         proportions_.size(), count);
  }
  return {mode_.value_or(cluster::SplitMode::layer),
          proportions_.empty() ? std::vector<double>(count, 1) : proportions_};
}

ModelFlags RankFlags::join(ModelFlags flags) const {
  const size_t count = is_unsplit_ ? 1 : cluster::launched_rank_count();
  RankOptions& ranks = flags.options.ranks;
  if (count > 1) ranks.link = join_ranks(joining_);
  if (!ranks.link || ranks.link->rank() == 0) ranks.split = split_over(count);
  if (!ranks.link) {
    if (mode_) log_info("--split-mode has no effect on a single process. Start several with mpirun.");
    return flags;
  }
  if (flags.verbose) set_log_level(LogLevel::debug);
  std::optional<uint64_t>& budget = flags.options.memory.budget;
  budget = budget.value_or(share_of_free_memory(*ranks.link));
  if (ranks.link->rank() == 0) {
    if (flags.takes_lists && (flags.thread_counts.size() > 1 || flags.gpu_layers.size() > 1))
      fail("Each rank has its own -t and -ngl, so they cannot be lists. Start a job for each.");
    return flags;
  }
  // Launchers signal all ranks, and rank 0 needs the others to finish its requests.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  follow({flags.options, [&] { return local_copy_of(flags.source); }, store_});
  ranks.link.reset();
  std::exit(0);
}

}  // namespace samovar::cli
