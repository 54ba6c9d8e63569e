#include "server/http/connection.h"

#include "api/http_error.h"

namespace samovar::server {
namespace {

constexpr size_t kMaxReadAhead = 16 * kKiB;
constexpr std::chrono::seconds kLingerTime{2};

HttpError shutting_down() { return {503, "The server is shutting down."}; }

}  // namespace

bool Connection::await_request(Clock::duration longest) {
  const Clock::time_point deadline = Clock::now() + longest;
  while (unread_.empty() && socket_.read_into(unread_) == 0) {
    if (wait_for_any({shared_.draining.awaited(), socket_.awaited()}, deadline) != 1 || Clock::now() > deadline)
      return false;
  }
  return true;
}

size_t Connection::receive(Clock::time_point deadline) {
  while (Clock::now() < deadline) {
    if (const size_t count = socket_.read_into(unread_); count > 0) return count;
    if (wait_for_any({shared_.closing.awaited(), socket_.awaited()}, deadline) == 0) throw shutting_down();
  }
  throw HttpError(408, "The request came too slowly. --timeout sets how long the server waits.");
}

void Connection::send(std::string_view bytes) {
  Clock::time_point deadline = Clock::now() + shared_.limits.patience;
  while (!bytes.empty()) {
    if (const size_t count = socket_.write(bytes); count > 0) {
      bytes.remove_prefix(count);
      deadline = Clock::now() + shared_.limits.patience;
    } else if (wait_for_any({shared_.closing.awaited(), socket_.awaited()}, deadline) != 1) {
      throw ConnectionLost();
    }
  }
}

// Only a read reveals that the client has left. So the socket is read meanwhile, and any pipelined request is buffered.
void Connection::wait(const WakeEvent& wakeup, Clock::time_point deadline) {
  for (;;) {
    while (unread_.size() < kMaxReadAhead && socket_.read_into(unread_) > 0) continue;
    const Awaited client = unread_.size() < kMaxReadAhead ? socket_.awaited() : Awaited{};
    const std::optional<size_t> ready = wait_for_any({shared_.closing.awaited(), wakeup.awaited(), client}, deadline);
    if (ready == 0) throw shutting_down();
    if (ready != 2) return;
  }
}

void Connection::linger() {
  socket_.end_writing();
  try {
    const Clock::time_point deadline = Clock::now() + kLingerTime;
    for (;;) {
      receive(deadline);
      unread_.clear();
    }
  } catch (const HttpError&) {  // the time is up
  }
}

}  // namespace samovar::server
