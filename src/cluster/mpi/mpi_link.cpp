// A link over MPI. A thread of its own sends each other rank a pulse a second, whatever this rank is busy with, and
// ends the job if it misses another's for too long.
#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/platform.h"
#include "base/sizes.h"
#include "cluster/launch.h"
#include "cluster/mpi/post.h"

namespace samovar::cluster {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Channels have the tags from 0. These two and their messages never change, so that any versions can name each other.
constexpr int kGreetingTag = 1000;  // the host's name, a line end, and the version
constexpr int kPulseTag = 1001;     // empty, except for the last

// MPI cannot wake a sleeper, so a rank that waits spins at first, and then looks between naps.
struct Polling {
  Clock::duration spinning_time;
  Clock::duration longest_nap;
};
constexpr Polling kBusy{50ms, 500us};  // a core that naps between the layers of a prompt comes back slowly
constexpr Polling kIdle{2ms, 50ms};

// A nap is a small part of the time waited so far, so it lengthens no wait by much.
template <class Condition>
void poll_until(Polling polling, Condition condition) {
  for (const Clock::time_point start = Clock::now(); !condition();) {
    const Clock::duration waited = Clock::now() - start;
    waited < polling.spinning_time ? std::this_thread::yield()
                                   : std::this_thread::sleep_for(std::min(waited / 32, polling.longest_nap));
  }
}

class MpiLink final : public Link {
 public:
  explicit MpiLink(const JoinOptions& options) : patience_(options.patience), peers_(post_.size()) {
    if (size() != launched_rank_count()) {
      fail(
          "The launcher has started {} ranks, but the MPI library sees {}. Use the mpirun of the MPI that samovar was "
          "built with.",
          launched_rank_count(), size());
    }
    greet(fmt::format("{} (protocol {})", options.version, kProtocolVersion));
    attendant_ = std::thread([this] { attend(); });
  }

  ~MpiLink() override {
    if (rank() == 0) send_to_others(Channel::commands, {});
    flush();
    log_debug("The end of {}: it has sent {} bytes in {} messages, and held at most {}.", name(rank()), sent_bytes_,
              sent_messages_, format_bytes(peak_resident_memory()));
    wake_attendant(leaves_);
    attendant_.join();
  }

  size_t rank() const override { return post_.rank(); }
  size_t size() const override { return post_.size(); }
  const std::string& host(size_t of) const override { return peers_[of].host; }

  void send(size_t to, Channel channel, Bytes message) override {
    post_.send(to, static_cast<int>(channel), message);
    sent_bytes_ += message.size();
    ++sent_messages_;
  }

  void send_meanwhile() override {
    if (!post_.has_sent(kGreetingTag)) wake_attendant(is_sending_);
  }

  void flush() override {
    poll_until(kBusy, [this] { return post_.has_sent(kGreetingTag); });
  }

  Bytes receive(size_t from, Channel channel) override {
    Post::Arrival& arrival = arrivals_[static_cast<size_t>(channel)];
    const auto has_come = [&] { return post_.has_received(from, static_cast<int>(channel), arrival); };
    poll_until(channel == Channel::commands ? kIdle : kBusy, [&] { return has_come() || arrival.is_under_way(); });
    if (arrival.is_under_way()) poll_until(kBusy, has_come);
    return arrival.message;
  }

  // MPI_Abort may wait for ranks that cannot be reached. The launcher stops the others, or they stop themselves.
  [[noreturn]] void abandon(const std::string& why) override {
    log_line(LogLevel::error, why);
    std::_Exit(1);
  }

 private:
  struct Peer {
    std::string host;
    Post::Arrival pulse;
    std::chrono::seconds silence{0};  // in this rank's own pulses, so that a suspended job can go on
    bool has_left = false;
  };

  template <class Work>
  void for_others(Work work) {
    for (size_t other = 0; other < size(); ++other) {
      if (other != rank()) work(other, peers_[other]);
    }
  }

  // The lower rank speaks first, so that two never dial each other at once.
  void greet(const std::string& version) {
    peers_[rank()].host = Post::host_name();
    const std::string greeting = host(rank()) + '\n' + version;
    const auto send_greeting = [&](size_t other) {
      post_.send(other, kGreetingTag, std::as_bytes(std::span(greeting)));
    };
    for (size_t other = rank() + 1; other < size(); ++other) send_greeting(other);
    const Clock::time_point deadline = Clock::now() + patience_;
    for_others([&](size_t other, Peer& peer) {
      poll_until(kBusy, [&] {
        if (Clock::now() > deadline)
          abandon(fmt::format("Rank {} does not answer {}. Check the network and the firewall.", other, name(rank())));
        return post_.has_received(other, kGreetingTag, peer.pulse);
      });
      if (other < rank()) send_greeting(other);
      const std::string text(reinterpret_cast<const char*>(peer.pulse.message.data()), peer.pulse.message.size());
      peer.host = text.substr(0, text.find('\n'));
      if (const std::string theirs = text.substr(text.find('\n') + 1); theirs != version) {
        abandon(fmt::format("The ranks differ: {} runs {}, but {} runs {}. Install the same version on both.",
                            name(rank()), version, name(other), theirs));
      }
    });
  }

  void wake_attendant(bool& reason) {
    const std::lock_guard lock(mutex_);
    reason = true;
    wake_.notify_one();
  }

  void listen() {
    for_others([&](size_t other, Peer& peer) {
      while (!peer.has_left && post_.has_received(other, kPulseTag, peer.pulse)) {
        peer.silence = 0s;
        peer.has_left = !peer.pulse.message.empty();
      }
    });
  }

  void send_pulses(Bytes message) {
    for_others([&](size_t other, Peer&) { post_.send(other, kPulseTag, message); });
  }

  void count_silence() {
    for_others([&](size_t other, Peer& peer) {
      if (peer.has_left || ++peer.silence <= patience_) return;
      abandon(fmt::format("The job ends, since {} has not heard from {} for {} s. That has died, or their link is cut.",
                          name(rank()), name(other), patience_.count()));
    });
  }

  // MPI may end only when no message is under way, so it stays until it has had each other rank's last pulse.
  void attend() {
    bool has_left = false;
    bool has_sent = true;
    const auto is_over = [&] { return has_left && has_sent && std::ranges::all_of(peers_, &Peer::has_left); };
    std::unique_lock lock(mutex_);
    for (Clock::time_point next_pulse = Clock::now(); !is_over();) {
      wake_.wait_until(lock, is_sending_ || leaves_ ? Clock::now() + kBusy.longest_nap : next_pulse);
      const bool is_due = Clock::now() >= next_pulse;
      if (is_due || leaves_) listen();
      if (is_due) {
        if (!has_left) send_pulses({});
        count_silence();
        next_pulse = Clock::now() + 1s;
      }
      if (leaves_ && !std::exchange(has_left, true)) {
        send_pulses(std::array{std::byte{1}});
        peers_[rank()].has_left = true;
      }
      has_sent = post_.has_sent(leaves_ ? kPulseTag + 1 : kGreetingTag);
      is_sending_ = is_sending_ && !has_sent;
    }
  }

  Post post_;
  std::chrono::seconds patience_;
  std::vector<Peer> peers_;
  std::array<Post::Arrival, kChannelCount> arrivals_;
  uint64_t sent_bytes_ = 0;
  uint64_t sent_messages_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool is_sending_ = false;
  bool leaves_ = false;
  std::thread attendant_;
};

}  // namespace

std::unique_ptr<Link> join_ranks(const JoinOptions& options) { return std::make_unique<MpiLink>(options); }

}  // namespace samovar::cluster
