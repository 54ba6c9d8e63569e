// File descriptors, and waiting for several of them.
#pragma once

#include <chrono>
#include <functional>
#include <initializer_list>
#include <optional>
#include <utility>

namespace samovar {

using Clock = std::chrono::steady_clock;

// Owns one, and makes it non-blocking.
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

struct Awaited {
  int descriptor = -1;  // which is never ready
  bool for_writing = false;
};

// Returns the place of the first that is ready, or nothing once the deadline has passed.
std::optional<size_t> wait_for_any(std::initializer_list<Awaited> awaited,
                                   Clock::time_point deadline = Clock::time_point::max());

// An event that a thread can wait for together with sockets. It stays set until it is reset. A signal handler may set
// it.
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

// Returns once the event is set, or throws.
using EventWait = std::function<void(const WakeEvent& wakeup)>;
inline void wait_for_event(const WakeEvent& wakeup) { wait_for_any({wakeup.awaited()}); }

}  // namespace samovar
