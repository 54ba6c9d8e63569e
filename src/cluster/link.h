// One rank's connection to the other ranks of its job. Between two ranks, the messages of a channel keep their order.
// Calls report no network errors: a rank that falls silent ends the whole job. One thread at a time may use a link.
#pragma once

#include <cstddef>
#include <exception>
#include <span>
#include <string>
#include <string_view>

namespace samovar::cluster {

// Raise this with any change to the messages between ranks. tests/cluster/wire_test.cpp notices most such changes.
constexpr int kProtocolVersion = 8;

constexpr std::string_view kThreadsHost = "localhost";  // the host of ranks that are threads of one process

using Bytes = std::span<const std::byte>;

// `rows` carries activations. When rank 0 leaves an MPI job, the other ranks get an empty message on `commands`.
enum class Channel { commands, replies, rows, weights };
constexpr size_t kChannelCount = 4;

class Link {
 public:
  virtual ~Link() = default;

  virtual size_t rank() const = 0;
  virtual size_t size() const = 0;  // the number of ranks
  virtual size_t ranks_in_process() const = 0;
  virtual const std::string& host(size_t rank) const = 0;

  // Copies the message, and never waits. A large message makes progress only during later calls on the link.
  virtual void send(size_t to, Channel channel, Bytes message) = 0;
  // Lets the queued messages make progress while the caller computes.
  virtual void send_in_background() = 0;
  // Waits until all queued messages have been sent.
  virtual void flush() = 0;

  // Waits for a message. It is aligned for any number type, and stays valid until the next receive on this channel.
  virtual Bytes receive(size_t from, Channel channel) = 0;

  // Ends the job, for a failure in the middle of an exchange, when other ranks are waiting. Call it while `cause` is
  // being handled. A job of processes logs it and exits. In a job of threads, this and all later receives throw the
  // first cause.
  [[noreturn]] virtual void abandon(const std::exception& cause) = 0;

  std::string name(size_t of) const { return "rank " + std::to_string(of) + " on " + host(of); }

  void send_to_others(Channel channel, Bytes message) {
    for (size_t distance = 1; distance < size(); ++distance) send((rank() + distance) % size(), channel, message);
  }

  // Runs `work`, and ends the job if it throws.
  template <class Work>
  auto or_abandon(Work work) {
    try {
      return work();
    } catch (const std::exception& error) {
      abandon(error);
      throw;  // g++ does not trust a virtual function not to return
    }
  }
};

}  // namespace samovar::cluster
