// The ranks of one job, as one of them sees the others. Between two ranks, the messages of a channel keep their order.
// No call fails: a rank that falls silent ends the job. One thread at a time may use a link.
#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace samovar::cluster {

// Raise it with any change to what ranks say to each other. tests/cluster/wire_test.cpp notices most such changes.
constexpr int kProtocolVersion = 4;

using Bytes = std::span<const std::byte>;

// When rank 0 lets go of its link, the others get an empty order.
enum class Channel { commands, replies, rows, weights };
constexpr size_t kChannelCount = 4;

class Link {
 public:
  virtual ~Link() = default;

  virtual size_t rank() const = 0;
  virtual size_t size() const = 0;
  virtual const std::string& host(size_t rank) const = 0;

  // Takes a copy, and never waits. A large message moves on only during later calls, or after send_meanwhile().
  virtual void send(size_t to, Channel channel, Bytes message) = 0;
  virtual void send_meanwhile() = 0;
  virtual void flush() = 0;

  // The message is aligned for any number, and lasts until the channel's next.
  virtual Bytes receive(size_t from, Channel channel) = 0;

  // For a failure in the middle of a conversation: logs it, and ends the job.
  [[noreturn]] virtual void abandon(const std::string& why) = 0;

  std::string name(size_t of) const { return "rank " + std::to_string(of) + " on " + host(of); }

  void send_to_others(Channel channel, Bytes message) {
    for (size_t turn = 1; turn < size(); ++turn) send((rank() + turn) % size(), channel, message);
  }

  template <class Work>
  auto or_abandon(Work work) {
    try {
      return work();
    } catch (const std::exception& error) {
      abandon("The job ends, since " + name(rank()) + " has failed. " + error.what());
      throw;  // g++ does not trust a virtual function not to return
    }
  }
};

}  // namespace samovar::cluster
