// A thread-safe wrapper of MPI's non-blocking point-to-point calls. Blocking calls are never used, since they spin, and
// never notice a cut link.
#pragma once

#include <mpi.h>

#include <mutex>
#include <vector>

#include "cluster/link.h"

namespace samovar::cluster {

class MpiTransport {
 public:
  MpiTransport();
  ~MpiTransport();

  size_t rank() const { return rank_; }
  size_t size() const { return size_; }
  static std::string host_name();

  // Copies the message, and starts to send it.
  void send(size_t to, int tag, Bytes message);

  // Lets MPI make progress. Returns whether all messages with a tag below `end` have been sent.
  bool has_sent(int end);

  struct Incoming {
    std::vector<std::byte> buffer;  // never shrinks
    Bytes message;
    MPI_Request request = MPI_REQUEST_NULL;

    bool is_in_flight() const { return request != MPI_REQUEST_NULL; }
  };
  // Lets MPI make progress. Call it with the same arguments until it returns true: `incoming` then has the message.
  bool has_received(size_t from, int tag, Incoming& incoming);

 private:
  struct Outgoing {
    std::vector<std::byte> buffer;
    int tag = 0;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  int rank_ = 0;
  int size_ = 1;
  std::mutex mutex_;
  std::vector<Outgoing> outgoing_;  // a finished entry is reused, with its buffer
};

}  // namespace samovar::cluster
