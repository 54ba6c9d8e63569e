#include "base/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <tuple>

#include "base/transient_error.h"

namespace samovar {

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0) return;
  fcntl(number, F_SETFL, O_NONBLOCK);
  fcntl(number, F_SETFD, FD_CLOEXEC);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::optional<size_t> wait_for_any(std::initializer_list<Awaited> awaited, Clock::time_point deadline) {
  std::array<pollfd, 4> list{};
  size_t count = 0;
  for (const Awaited& one : awaited) {
    list.at(count++) = {one.descriptor, static_cast<short>(one.for_writing ? POLLOUT : POLLIN), 0};
  }
  for (;;) {
    const Clock::time_point now = Clock::now();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline, now) - now);
    poll(list.data(), count,
         static_cast<int>(std::min<std::chrono::milliseconds>(left, std::chrono::hours(1)).count()));
    for (size_t i = 0; i < count; ++i) {
      if (list[i].revents != 0) return i;
    }
    if (Clock::now() >= deadline) return {};
  }
}

WakeEvent::WakeEvent() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) fail_transient("The process has too many files open. Raise its ulimit -n.");
  reading_end_ = Descriptor(ends[0]);
  writing_end_ = Descriptor(ends[1]);
}

void WakeEvent::set() const {
  const int saved = errno;
  std::ignore = write(writing_end_.number(), "", 1);  // a full pipe means that the event is already set
  errno = saved;
}

void WakeEvent::reset() const {
  std::array<char, 256> bytes{};
  while (read(reading_end_.number(), bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size())) continue;
}

}  // namespace samovar
