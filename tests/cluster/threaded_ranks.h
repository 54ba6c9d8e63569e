// Runs ranks as threads of the test, linked by queues in memory in place of MPI.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "backends/cpu/cpu_backend.h"
#include "cluster/cluster_backend.h"

namespace samovar::test {

class ThreadedRanks {
 public:
  ThreadedRanks(const Plan& plan, const cluster::Split& split, const BackendLimits& limits,
                size_t max_micro_batches = 1) {
    const std::vector<cluster::Piece> pieces = pieces_of(plan, split);
    for (size_t rank = 0; rank < pieces.size(); ++rank) links_.emplace_back(*this, rank);
    const auto runner = [&](size_t rank) {
      return std::make_unique<cluster::PieceRunner>(
          pieces[rank], all_on_cpu(pieces[rank].plan), limits, links_[rank], [&](const Plan& piece) {
            std::vector<BackendPart> parts;
            if (!whole_partition(piece).splits.empty())
              parts.push_back({whole_partition(piece), make_cpu_backend(piece, limits, {})});
            return parts;
          });
    };
    for (size_t rank = 1; rank < pieces.size(); ++rank)
      followers_.emplace_back(
          [this, rank, own = runner(rank)] { follow_steps(*own, links_[rank], [] { return false; }); });
    backend = lead_steps(runner(0), {plan.output_width(), limits.outputs, max_micro_batches}, links_[0]);
  }

  ~ThreadedRanks() {
    backend.reset();
    for (std::thread& follower : followers_) follower.join();
  }

  std::unique_ptr<Backend> backend;

 private:
  using Message = std::vector<std::byte>;

  class QueueLink final : public cluster::Link {
   public:
    QueueLink(ThreadedRanks& all, size_t rank) : all_(all), rank_(rank) {}

    size_t rank() const override { return rank_; }
    size_t size() const override { return all_.links_.size(); }
    const std::string& host(size_t /*rank*/) const override { return host_; }
    void send_in_background() override {}
    void flush() override {}
    [[noreturn]] void abandon(const std::string& why) override { abort_on_bug(why.c_str()); }

    void send(size_t to, cluster::Channel channel, cluster::Bytes message) override {
      const std::lock_guard lock(all_.mutex_);
      all_.queues_[{rank_, to, channel}].emplace_back(message.begin(), message.end());
      all_.message_arrived_.notify_all();
    }

    cluster::Bytes receive(size_t from, cluster::Channel channel) override {
      std::unique_lock lock(all_.mutex_);
      std::deque<Message>& queue = all_.queues_[{from, rank_, channel}];
      all_.message_arrived_.wait(lock, [&] { return !queue.empty(); });
      last_[index_of(channel)] = std::move(queue.front());
      queue.pop_front();
      return last_[index_of(channel)];
    }

   private:
    ThreadedRanks& all_;
    size_t rank_;
    std::string host_ = "here";
    std::array<Message, cluster::kChannelCount> last_;
  };

  std::mutex mutex_;
  std::condition_variable message_arrived_;
  std::map<std::tuple<size_t, size_t, cluster::Channel>, std::deque<Message>> queues_;
  std::deque<QueueLink> links_;
  std::vector<std::thread> followers_;
};

}  // namespace samovar::test
