// How long a thread has been kept from its core by other threads.
#pragma once

#include <chrono>

namespace samovar {

// The time for which the calling thread was ready to run but had no core, since it last asked. A thread that asks often
// gets the sum every few milliseconds, and zero in between. Always zero where the system does not tell.
std::chrono::nanoseconds take_preempted_time();

}  // namespace samovar
