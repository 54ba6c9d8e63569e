#include "cluster/exchanger.h"

#include <algorithm>
#include <numeric>

#include "cluster/piece.h"

namespace samovar::cluster {
namespace {

// From this many floats on, an all-reduce is worth a second trip over the network for less traffic.
constexpr size_t kFloatsForTwoTrips = 32 * kKiB;

class ExchangeBackend final : public PartitionBackend {
 public:
  ExchangeBackend(const Plan& plan, Partition partition, Link& link)
      : plan_(plan), partition_(std::move(partition)), link_(link) {}

  void begin(const StepBatch& batch) override {
    all_rows_.clear();
    output_rows_.clear();
    for (const Run& run : batch.runs) {
      for (size_t left = run.tokens.size(); left > 0; --left) {
        if (left <= run.output_count) output_rows_.push_back(all_rows_.size());
        all_rows_.push_back(all_rows_.size());
      }
    }
  }

  void run_split(size_t index, float* staging) override {
    const GraphSplit& split = partition_.splits[index];
    const Op& op = plan_.ops[split.begin];
    const auto& exchange = std::get<ops::Exchange>(op.kind);
    const std::vector<size_t>& rows = exchange.rows == Rows::all ? all_rows_ : output_rows_;
    if (rows.empty()) return;

    own_.clear();
    for (const BoundaryTensor& input : split.inputs) {
      for (const size_t row : rows) {
        const float* from = staging + row * partition_.staging_width + input.offset;
        own_.insert(own_.end(), from, from + plan_[input.value].width);
      }
    }
    const Floats result = run_exchange(exchange, rows.size() * op.width);
    for (const BoundaryTensor& output : split.outputs) {
      ensure(result.size() == rows.size() * op.width, "ranks agree on the rows that they exchange");
      for (size_t i = 0; i < rows.size(); ++i)
        std::copy_n(&result[i * op.width], op.width, staging + rows[i] * partition_.staging_width + output.offset);
    }
  }

  Logits wait() override { return {}; }
  void discard(Group /*group*/, PageId /*page*/) override {}
  size_t page_bytes(Group /*group*/) const override { return 0; }
  void export_page(Group /*group*/, PageId /*page*/, size_t /*slot_count*/, std::span<std::byte> /*bytes*/) override {}
  void import_page(Group /*group*/, PageId /*page*/, Bytes /*bytes*/) override {}

 private:
  using Floats = std::span<const float>;

  Floats run_exchange(const ops::Exchange& exchange, size_t size) {
    if (exchange.kind == ops::Exchange::Kind::receive) return receive(exchange.peer);
    if (exchange.kind == ops::Exchange::Kind::send) {
      send(exchange.peer, own_);
      link_.send_in_background();
      return {};
    }
    total_.resize(size);
    if (link_.size() > 2 && size >= kFloatsForTwoTrips) {
      all_reduce_in_parts();
    } else {
      all_reduce_directly();
    }
    link_.flush();
    return total_;
  }

  void send(size_t to, Floats floats) { link_.send(to, Channel::rows, std::as_bytes(floats)); }

  Floats receive(size_t from) {
    const Bytes message = link_.receive(from, Channel::rows);
    return {reinterpret_cast<const float*>(message.data()), message.size() / sizeof(float)};
  }

  // Empty if this rank has no shard of the block, and so nothing to add.
  Floats own_partial_sum(Range range) const {
    return own_.empty() ? Floats() : Floats(own_).subspan(range.first, range.size());
  }

  // Always adds from zero and in the order of the ranks, so all ranks and both algorithms give the same bits.
  void add_partial_sums(Range range) {
    float* const total = &total_[range.first];
    std::fill_n(total, range.size(), 0.F);
    for (size_t rank = 0; rank < link_.size(); ++rank) {
      const Floats partial_sum = rank == link_.rank() ? own_partial_sum(range) : receive(rank);
      ensure(partial_sum.empty() || partial_sum.size() == range.size(), "ranks agree on the rows that they sum");
      std::transform(partial_sum.begin(), partial_sum.end(), total, total, std::plus());
    }
  }

  // One trip: each rank sends its whole partial sum to all the others.
  void all_reduce_directly() {
    link_.send_to_others(Channel::rows, std::as_bytes(Floats(own_)));
    add_partial_sums({0, total_.size()});
  }

  // Two trips: each rank adds up one part (reduce-scatter), and then sends that to the others (all-gather).
  void all_reduce_in_parts() {
    const size_t count = link_.size();
    const auto part = [&](size_t rank) {
      return Range{total_.size() * rank / count, total_.size() * (rank + 1) / count};
    };
    for (size_t distance = 1; distance < count; ++distance) {
      const size_t peer = (link_.rank() + distance) % count;
      send(peer, own_partial_sum(part(peer)));
    }
    const Range own = part(link_.rank());
    add_partial_sums(own);
    link_.send_to_others(Channel::rows, std::as_bytes(Floats(total_).subspan(own.first, own.size())));
    for (size_t distance = 1; distance < count; ++distance) {
      const size_t peer = (link_.rank() + count - distance) % count;
      const Floats sums = receive(peer);
      ensure(sums.size() == part(peer).size(), "ranks agree on the parts of a sum");
      std::ranges::copy(sums, &total_[part(peer).first]);
    }
  }

  const Plan& plan_;
  const Partition partition_;
  Link& link_;
  std::vector<size_t> all_rows_;
  std::vector<size_t> output_rows_;
  std::vector<float> own_;    // this rank's input to the exchange, as [row][width]
  std::vector<float> total_;  // the result of an all-reduce, likewise
};

}  // namespace

std::unique_ptr<PartitionBackend> make_exchange_backend(const Plan& plan, Partition partition, Link& link) {
  return std::make_unique<ExchangeBackend>(plan, std::move(partition), link);
}

size_t exchange_bytes(const Plan& plan, const BackendLimits& limits) {
  constexpr size_t kCopies = 5;  // the input, the total, one message that arrives, and two that are being sent
  size_t widest = 0;
  for (const Op& op : plan.ops) {
    if (std::holds_alternative<ops::Exchange>(op.kind))
      widest = std::max(widest, op.inputs.empty() ? op.width : plan[op.inputs.front()].width);
  }
  return kCopies * limits.rows * widest * sizeof(float);
}

}  // namespace samovar::cluster
