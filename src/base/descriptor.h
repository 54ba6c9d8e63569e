// File descriptors, poll() on several of them, and an event that poll() can wait for.
#pragma once

#include <chrono>
#include <functional>
#include <initializer_list>
#include <optional>
#include <utility>

namespace samovar {

using Clock = std::chrono::steady_clock;

// Owns a file descriptor, and makes it non-blocking and close-on-exec. A negative number means none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

// A descriptor to poll, for reading or for writing.
struct Awaited {
  int descriptor = -1;  // -1 is never ready
  bool for_writing = false;
};

// Polls up to four descriptors. Returns the index of the first that is ready, or nothing once the deadline has passed.
std::optional<size_t> wait_for_any(std::initializer_list<Awaited> awaited,
                                   Clock::time_point deadline = Clock::time_point::max());

// An event that a thread can wait for together with sockets (the self-pipe trick). It stays set until it is reset.
// set() is safe in a signal handler.
class WakeEvent {
 public:
  WakeEvent();

  void set() const;
  void reset() const;
  bool is_set() const { return wait_for_any({awaited()}, {}).has_value(); }
  Awaited awaited() const { return {reading_end_.number()}; }

 private:
  Descriptor reading_end_;
  Descriptor writing_end_;
};

// A caller's own way to wait for an event, such as one that also watches a socket. It returns once the event is set, or
// throws to abandon the wait.
using EventWait = std::function<void(const WakeEvent& wakeup)>;
inline void wait_for_event(const WakeEvent& wakeup) { wait_for_any({wakeup.awaited()}); }

}  // namespace samovar
