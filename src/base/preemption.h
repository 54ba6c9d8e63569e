// Measures how long the operating system's scheduler has kept a runnable thread off the CPU.
#pragma once

#include <chrono>

namespace samovar {

// The time that the calling thread spent runnable but not running since its last call. A thread that calls often gets
// the accumulated time every few milliseconds, and zero in between. Always zero where the system cannot tell.
std::chrono::nanoseconds take_preempted_time();

}  // namespace samovar
