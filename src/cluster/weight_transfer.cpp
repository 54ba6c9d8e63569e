#include "cluster/weight_transfer.h"

#include <algorithm>

#include "base/log.h"
#include "base/progress.h"
#include "base/sha256.h"
#include "cluster/wire.h"

namespace samovar::cluster {
namespace {

std::vector<std::string> hashes_of(const Plan& plan, ThreadTeam& team, const BytesSink& copied) {
  const std::vector<Bundle> bundles = bundles_of(plan);
  std::vector<std::string> hashes(bundles.size());
  team.for_each(bundles.size(), [&](size_t /*member*/, size_t i) {
    Hasher hasher = Hasher::sha256();
    const auto add = [&](Bytes portion) {
      hasher.add({reinterpret_cast<const char*>(portion.data()), portion.size()});
    };
    serialize_bundle(plan, bundles[i], add, copied);
    hashes[i] = hasher.hex_digest();
  });
  return hashes;
}

void send_missing(const Plan& plan, size_t rank, Link& link, const BytesSink& copied) {
  const std::vector<Bundle> bundles = bundles_of(plan);
  const auto missing = receive_value<std::vector<size_t>>(link, rank, Channel::replies);
  uint64_t total = 0;
  for (const size_t i : missing) total += bundles.at(i).size;
  log_info("Sending {} of weights to {}, whose store has {} of its {} bundles.", format_bytes(total), link.name(rank),
           bundles.size() - missing.size(), bundles.size());

  link.send(rank, Channel::weights, {});
  Progress progress("Sending", total, Progress::Unit::bytes);
  uint64_t done = 0;
  const auto send = [&](Bytes portion) {
    link.flush();
    link.send(rank, Channel::weights, portion);
    link.send_in_background();
    progress.update(done += portion.size());
  };
  for (const size_t i : missing) serialize_bundle(plan, bundles[i], send, copied);
  link.flush();
}

}  // namespace

void supply_weights(std::span<const Piece> pieces, std::span<const size_t> ranks, Link& link, ThreadTeam& team,
                    const BytesSink& copied) {
  for (const size_t rank : ranks) {
    log_info("Hashing the weights of {}, which has no copy of the model.", link.name(rank));
    send_value(link, rank, Channel::weights, hashes_of(pieces[rank].plan, team, copied));
  }
  for (const size_t rank : ranks) send_missing(pieces[rank].plan, rank, link, copied);
}

SuppliedWeights::SuppliedWeights(Plan& plan, const WeightStoreOptions& options, Link& link) {
  const std::vector<Bundle> bundles = bundles_of(plan);
  const auto hashes = receive_value<std::vector<std::string>>(link, 0, Channel::weights);
  std::vector<StoreEntry> entries;
  for (size_t i = 0; i < bundles.size(); ++i) entries.push_back({hashes.at(i), bundles[i].size});
  WeightStore store(options, std::move(entries));
  send_value(link, 0, Channel::replies, store.missing());

  // Ranks may share a store, and rank 0 serves them one by one. Locking it before this empty message could deadlock.
  link.receive(0, Channel::weights);
  files_ = std::move(store).complete([&] { return link.receive(0, Channel::weights); });
  for (size_t i = 0; i < bundles.size(); ++i) rebind_weights(files_[i]->bytes(), bundles[i], plan, tensors_);
}

void SuppliedWeights::release(Bytes data) const {
  for (const auto& file : files_) file->release(data);
}

// Modification times cannot show a change here, since each rank that shares the store sets them to mark its use.
bool SuppliedWeights::have_lost_bytes() const { return std::ranges::any_of(files_, &MappedFile::has_lost_bytes); }

}  // namespace samovar::cluster
