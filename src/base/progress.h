// The progress of a long job, on standard error: a bar with the rate and the time left on a terminal, a few plain
// lines anywhere else, and nothing for a job that ends quickly. One thread at a time may use it.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace samovar {

class Progress {
 public:
  enum class Unit { bytes, count };

  Progress(std::string label, uint64_t total, Unit unit);
  // Ends the bar's line, so that what follows starts on a new one.
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  // Cheap enough to call for each small step. The rate is measured from the first call, so a resumed job may start at
  // any value.
  void update(uint64_t done);

  // Call this before logging in the middle of a job. The bar continues below the message.
  static void end_line();

 private:
  using Clock = std::chrono::steady_clock;

  void show(Clock::time_point now);

  std::string label_;
  uint64_t total_;
  Unit unit_;
  bool on_terminal_;
  bool visible_ = false;
  uint64_t done_ = 0;
  uint64_t done_when_shown_ = 0;
  std::optional<uint64_t> done_at_start_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
};

}  // namespace samovar
