#include "cluster/exchanger.h"

#include <algorithm>
#include <numeric>

#include "cluster/piece.h"

namespace samovar::cluster {
namespace {

// From this many floats on, a sum is worth a second trip over the network for less traffic.
constexpr size_t kFloatsForTwoTrips = 32 * kKiB;

class Exchanger final : public PartitionBackend {
 public:
  Exchanger(const Plan& plan, Partition share, Link& link) : plan_(plan), share_(std::move(share)), link_(link) {}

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
    const GraphSplit& turn = share_.splits[index];
    const Op& op = plan_.ops[turn.begin];
    const auto& exchange = std::get<ops::Exchange>(op.kind);
    const std::vector<size_t>& rows = exchange.rows == Rows::all ? all_rows_ : output_rows_;
    if (rows.empty()) return;

    own_.clear();
    for (const BoundaryTensor& taken : turn.inputs) {
      for (const size_t row : rows) {
        const float* from = staging + row * share_.staging_width + taken.offset;
        own_.insert(own_.end(), from, from + plan_[taken.value].width);
      }
    }
    const Floats result = carry_out(exchange, rows.size() * op.width);
    for (const BoundaryTensor& given : turn.outputs) {
      ensure(result.size() == rows.size() * op.width, "ranks agree on the rows that they exchange");
      for (size_t i = 0; i < rows.size(); ++i)
        std::copy_n(&result[i * op.width], op.width, staging + rows[i] * share_.staging_width + given.offset);
    }
  }

  Logits wait() override { return {}; }
  void discard(Group /*group*/, PageId /*page*/) override {}
  size_t page_bytes(Group /*group*/) const override { return 0; }
  void export_page(Group /*group*/, PageId /*page*/, size_t /*slot_count*/, std::span<std::byte> /*bytes*/) override {}
  void import_page(Group /*group*/, PageId /*page*/, Bytes /*bytes*/) override {}

 private:
  using Floats = std::span<const float>;

  Floats carry_out(const ops::Exchange& exchange, size_t size) {
    if (exchange.kind == ops::Exchange::Kind::receive) return receive(exchange.peer);
    if (exchange.kind == ops::Exchange::Kind::send) {
      send(exchange.peer, own_);
      link_.send_meanwhile();
      return {};
    }
    total_.resize(size);
    link_.size() > 2 && size >= kFloatsForTwoTrips ? sum_in_parts() : sum_whole();
    link_.flush();
    return total_;
  }

  void send(size_t to, Floats floats) { link_.send(to, Channel::rows, std::as_bytes(floats)); }

  Floats receive(size_t from) {
    const Bytes message = link_.receive(from, Channel::rows);
    return {reinterpret_cast<const float*>(message.data()), message.size() / sizeof(float)};
  }

  // A rank that has no term sends an empty one.
  Floats own_term(Range range) const {
    return own_.empty() ? Floats() : Floats(own_).subspan(range.first, range.size());
  }

  // Always from zero and in the order of the ranks, so both ways to sum give the same bits, on every rank.
  void add_terms(Range range) {
    float* const total = &total_[range.first];
    std::fill_n(total, range.size(), 0.F);
    for (size_t rank = 0; rank < link_.size(); ++rank) {
      const Floats term = rank == link_.rank() ? own_term(range) : receive(rank);
      ensure(term.empty() || term.size() == range.size(), "ranks agree on the rows that they sum");
      std::transform(term.begin(), term.end(), total, total, std::plus());
    }
  }

  void sum_whole() {
    link_.send_to_others(Channel::rows, std::as_bytes(Floats(own_)));
    add_terms({0, total_.size()});
  }

  // Each rank adds up one part, and then tells the others.
  void sum_in_parts() {
    const size_t count = link_.size();
    const auto part = [&](size_t rank) {
      return Range{total_.size() * rank / count, total_.size() * (rank + 1) / count};
    };
    for (size_t turn = 1; turn < count; ++turn) {
      const size_t peer = (link_.rank() + turn) % count;
      send(peer, own_term(part(peer)));
    }
    const Range own = part(link_.rank());
    add_terms(own);
    link_.send_to_others(Channel::rows, std::as_bytes(Floats(total_).subspan(own.first, own.size())));
    for (size_t turn = 1; turn < count; ++turn) {
      const size_t peer = (link_.rank() + count - turn) % count;
      const Floats sums = receive(peer);
      ensure(sums.size() == part(peer).size(), "ranks agree on the parts of a sum");
      std::ranges::copy(sums, &total_[part(peer).first]);
    }
  }

  const Plan& plan_;
  const Partition share_;
  Link& link_;
  std::vector<size_t> all_rows_;
  std::vector<size_t> output_rows_;
  std::vector<float> own_;
  std::vector<float> total_;
};

}  // namespace

std::unique_ptr<PartitionBackend> make_exchanger(const Plan& plan, Partition share, Link& link) {
  return std::make_unique<Exchanger>(plan, std::move(share), link);
}

size_t exchange_bytes(const Plan& plan, const BackendLimits& limits) {
  constexpr size_t kCopies = 5;  // a term, a total, one that arrives, and two on their way out
  size_t widest = 0;
  for (const Op& op : plan.ops) {
    if (std::holds_alternative<ops::Exchange>(op.kind))
      widest = std::max(widest, op.inputs.empty() ? op.width : plan[op.inputs.front()].width);
  }
  return kCopies * limits.rows * widest * sizeof(float);
}

}  // namespace samovar::cluster
