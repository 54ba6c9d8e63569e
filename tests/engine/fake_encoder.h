// Pictures without pixels. A row is one number, which is made from the picture's file and the row's index.
#pragma once

#include <fmt/format.h>

#include <atomic>
#include <functional>

#include "engine/request.h"

namespace samovar::test {

// Appends a picture with this name as `spans` spans of `rows` rows, each followed by a token.
inline void add_picture(Request& request, const std::string& name, size_t rows, size_t spans = 1, size_t columns = 0) {
  const std::string digest = fmt::format("{} {} {} {}", name, rows, spans, columns);
  request.media.push_back({std::make_shared<const std::string>(name), digest, rows * spans, columns});
  for (size_t span = 0; span < spans; ++span) {
    request.prompt.insert(request.prompt.end(), rows, kMediaToken);
    request.prompt.push_back(TokenId{1});
  }
}

// First slots and numbers of rows: inside a page and at both of its ends, with a single row and across pages.
constexpr std::pair<size_t, size_t> kPicturePlaces[] = {{10, 1}, {10, 100}, {63, 1}, {63, 100}, {64, 1}, {64, 100}};

class FakeEncoder final : public MediaEncoder {
 public:
  size_t row_width() const override { return 1; }

  std::vector<float> encode(const MediaInput& input, const std::stop_token& stop) override {
    ++calls;
    if (before) before(input, stop);
    if (stop.stop_requested()) return {};
    std::vector<float> rows(input.row_count);
    for (size_t row = 0; row < rows.size(); ++row)
      rows[row] = static_cast<float>((std::hash<std::string>()(*input.file) + 31 * row) % 100'003);
    return rows;
  }

  std::function<void(const MediaInput&, const std::stop_token&)> before;  // may wait or throw
  std::atomic<size_t> calls = 0;
};

}  // namespace samovar::test
