// MPI's messages, without a call that blocks: those spin, and never notice a cut link. Any thread may use it.
#pragma once

#include <mpi.h>

#include <mutex>
#include <vector>

#include "cluster/link.h"

namespace samovar::cluster {

class Post {
 public:
  Post();
  ~Post();

  size_t rank() const { return rank_; }
  size_t size() const { return size_; }
  static std::string host_name();

  void send(size_t to, int tag, Bytes message);

  // Both let MPI move messages along. The first returns whether all with a lower tag than `end` have left.
  bool has_sent(int end);

  struct Arrival {
    std::vector<std::byte> buffer;  // never shrinks
    Bytes message;
    MPI_Request request = MPI_REQUEST_NULL;

    bool is_under_way() const { return request != MPI_REQUEST_NULL; }
  };
  // Ask again, with the same arguments, until it says yes.
  bool has_received(size_t from, int tag, Arrival& arrival);

 private:
  struct Departure {
    std::vector<std::byte> buffer;
    int tag = 0;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  int rank_ = 0;
  int size_ = 1;
  std::mutex mutex_;
  std::vector<Departure> departures_;  // those that have left lend their buffers to later ones
};

}  // namespace samovar::cluster
