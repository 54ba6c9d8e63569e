#include "base/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/log.h"
#include "base/sizes.h"
#include "base/utf8.h"

namespace samovar {
namespace {

using namespace std::chrono_literals;

constexpr auto kQuietOnTerminal = 500ms;
constexpr auto kBetweenFrames = 100ms;
constexpr auto kBetweenLines = 2s;
constexpr uint64_t kMaxLines = 10;
constexpr size_t kNarrowestBar = 10;
constexpr size_t kWidestBar = 30;

std::atomic<bool> line_is_open = false;

bool can_redraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string format_amount(uint64_t amount, Progress::Unit unit) {
  if (unit == Progress::Unit::count && amount >= 1'000'000)
    return fmt::format("{:.1f}M", static_cast<double>(amount) / 1e6);
  return unit == Progress::Unit::bytes ? format_bytes(amount) : std::to_string(amount);
}

std::string format_rate(double rate, Progress::Unit unit) {
  return unit == Progress::Unit::bytes || rate >= 1e6 ? format_amount(static_cast<uint64_t>(rate), unit)
                                                      : fmt::format("{:.1f}", rate);
}

std::string format_duration(double seconds) {
  const auto whole = static_cast<uint64_t>(std::min(seconds + 1, 1e9));
  if (whole >= 3600) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  return whole >= 60 ? fmt::format("{}m{:02}s", whole / 60, whole % 60) : fmt::format("{}s", whole);
}

std::string_view cut_to(std::string_view text, size_t bytes) {
  size_t end = 0;
  while (end < text.size()) {
    const size_t next = end + first_character(text.substr(end)).size;
    if (next > bytes) break;
    end = next;
  }
  return text.substr(0, end);
}

// One frame of the progress bar. A line that wraps cannot be redrawn, so on a narrow terminal the bar is dropped first,
// then the label is cut, and then the figures.
std::string frame(std::string_view label, double fraction, std::string_view figures) {
  const size_t width = terminal_width() - 1;
  const size_t room = width - std::min(width, figures.size() + 1);
  std::string line(cut_to(label, room));
  if (room >= label.size() + kNarrowestBar + 3) {
    const size_t cells = std::min(room - label.size() - 3, kWidestBar);
    const auto filled = static_cast<size_t>(fraction * static_cast<double>(cells));
    line += " [" + std::string(filled, '=') + std::string(cells - filled, ' ') + "]";
  }
  line += ' ';
  line += figures;
  return std::string(cut_to(line, width));
}

}  // namespace

Progress::Progress(std::string label, uint64_t total, Unit unit)
    : label_(std::move(label)), total_(total), unit_(unit), on_terminal_(can_redraw()) {
  label_ = escape_controls(label_);
}

Progress::~Progress() {
  if (!visible_) return;
  if (done_ != done_when_shown_) show(Clock::now());
  end_line();
}

void Progress::end_line() {
  if (line_is_open.exchange(false)) std::fputc('\n', stderr);
}

void Progress::update(uint64_t done) {
  done_ = std::min(done, total_);
  if (!done_at_start_ || done_ < *done_at_start_) done_at_start_ = done_;
  const Clock::time_point now = Clock::now();
  const bool due = on_terminal_ ? now - start_ >= kQuietOnTerminal && now - shown_ >= kBetweenFrames
                                : now - shown_ >= kBetweenLines &&
                                      (!visible_ || done_ >= done_when_shown_ + divide_up(total_, kMaxLines));
  if (due && done_ < total_) show(now);
}

void Progress::show(Clock::time_point now) {
  const double fraction = static_cast<double>(done_) / static_cast<double>(total_);
  const double rate =
      static_cast<double>(done_ - done_at_start_.value_or(0)) / std::chrono::duration<double>(now - start_).count();
  std::string figures = fmt::format("{}% of {}, {}/s", static_cast<int>(fraction * 100), format_amount(total_, unit_),
                                    format_rate(rate, unit_));
  if (rate > 0 && done_ < total_) {
    figures += fmt::format(", {} left", format_duration(static_cast<double>(total_ - done_) / rate));
  }
  const std::string text =
      on_terminal_ ? "\r" + frame(label_, fraction, figures) + "\x1B[K" : label_ + ": " + figures + "\n";
  std::fputs(text.c_str(), stderr);
  line_is_open = on_terminal_;
  visible_ = true;
  shown_ = now;
  done_when_shown_ = done_;
}

}  // namespace samovar
