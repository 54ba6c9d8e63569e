#include "cluster/mpi/post.h"

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"

namespace samovar::cluster {

// MPI's errors are fatal by default, and end the job with its own message.
Post::Post() {
  int threading = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
  if (threading < MPI_THREAD_SERIALIZED) fail("This MPI library cannot be used from threads. Use another build of it.");
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
}

Post::~Post() { MPI_Finalize(); }

std::string Post::host_name() {
  std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
  int length = 0;
  MPI_Get_processor_name(name.data(), &length);
  return name.data();
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it expects a wait, and in the same function
void Post::send(size_t to, int tag, Bytes message) {
  if (message.size() > INT_MAX) fail("A message to another rank would exceed 2 GiB. Lower -c or -np.");
  const std::lock_guard lock(mutex_);
  const auto free = std::ranges::find(departures_, MPI_REQUEST_NULL, &Departure::request);
  Departure& departure = free != departures_.end() ? *free : departures_.emplace_back();
  departure.buffer.assign(message.begin(), message.end());
  departure.tag = tag;
  MPI_Isend(departure.buffer.data(), static_cast<int>(message.size()), MPI_BYTE, static_cast<int>(to), tag,
            MPI_COMM_WORLD, &departure.request);
}

bool Post::has_sent(int end) {
  const std::lock_guard lock(mutex_);
  bool all = true;
  for (Departure& departure : departures_) {
    int has_left = 0;
    MPI_Test(&departure.request, &has_left, MPI_STATUS_IGNORE);
    all = all && (has_left != 0 || departure.tag >= end);
  }
  return all;
}

bool Post::has_received(size_t from, int tag, Arrival& arrival) {
  const std::lock_guard lock(mutex_);
  int found = 0;
  if (!arrival.is_under_way()) {
    MPI_Message message{};
    MPI_Status status{};
    // A probe may look first, and only then read the network.
    for (int attempt = 0; attempt < 2 && found == 0; ++attempt)
      MPI_Improbe(static_cast<int>(from), tag, MPI_COMM_WORLD, &found, &message, &status);
    if (found == 0) return false;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    arrival.buffer.resize(std::max<size_t>(arrival.buffer.size(), size));
    arrival.message = Bytes(arrival.buffer).first(size);
    MPI_Imrecv(arrival.buffer.data(), size, MPI_BYTE, &message, &arrival.request);
  }
  MPI_Test(&arrival.request, &found, MPI_STATUS_IGNORE);
  return found != 0;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

}  // namespace samovar::cluster
