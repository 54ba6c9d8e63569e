#include "cluster/mpi/transport.h"

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"

namespace samovar::cluster {

// MPI's errors are fatal by default, and end the job with its own message.
MpiTransport::MpiTransport() {
  int threading = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
  if (threading < MPI_THREAD_SERIALIZED) fail("This MPI library cannot be used from threads. Use another build of it.");
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
}

MpiTransport::~MpiTransport() { MPI_Finalize(); }

std::string MpiTransport::host_name() {
  std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
  int length = 0;
  MPI_Get_processor_name(name.data(), &length);
  return name.data();
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it expects a wait, and in the same function
void MpiTransport::send(size_t to, int tag, Bytes message) {
  if (message.size() > INT_MAX) fail("A message to another rank would exceed 2 GiB. Lower -c or -np.");
  const std::lock_guard lock(mutex_);
  const auto free = std::ranges::find(outgoing_, MPI_REQUEST_NULL, &Outgoing::request);
  Outgoing& outgoing = free != outgoing_.end() ? *free : outgoing_.emplace_back();
  outgoing.buffer.assign(message.begin(), message.end());
  outgoing.tag = tag;
  MPI_Isend(outgoing.buffer.data(), static_cast<int>(message.size()), MPI_BYTE, static_cast<int>(to), tag,
            MPI_COMM_WORLD, &outgoing.request);
}

bool MpiTransport::has_sent(int end) {
  const std::lock_guard lock(mutex_);
  bool all = true;
  for (Outgoing& outgoing : outgoing_) {
    int is_done = 0;
    MPI_Test(&outgoing.request, &is_done, MPI_STATUS_IGNORE);
    all = all && (is_done != 0 || outgoing.tag >= end);
  }
  return all;
}

bool MpiTransport::has_received(size_t from, int tag, Incoming& incoming) {
  const std::lock_guard lock(mutex_);
  int found = 0;
  if (!incoming.is_in_flight()) {
    MPI_Message message{};
    MPI_Status status{};
    // A probe may look first, and only then read the network.
    for (int attempt = 0; attempt < 2 && found == 0; ++attempt)
      MPI_Improbe(static_cast<int>(from), tag, MPI_COMM_WORLD, &found, &message, &status);
    if (found == 0) return false;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    incoming.buffer.resize(std::max<size_t>(incoming.buffer.size(), size));
    incoming.message = Bytes(incoming.buffer).first(size);
    MPI_Imrecv(incoming.buffer.data(), size, MPI_BYTE, &message, &incoming.request);
  }
  MPI_Test(&incoming.request, &found, MPI_STATUS_IGNORE);
  return found != 0;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

}  // namespace samovar::cluster
