// A picture in a request. The engine never looks into it: it has a MediaEncoder turn it into rows, and only if their
// keys and values are in no cache.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "plan/media_span.h"

namespace samovar {

struct MediaInput {
  std::shared_ptr<const std::string> file;
  std::string digest;  // a hash of the file, and of all settings that decide its rows
  size_t row_count = 0;
  size_t grid_columns = 0;  // see MediaSpan
};

class MediaEncoder {
 public:
  virtual ~MediaEncoder() = default;

  virtual size_t row_width() const = 0;

  // Returns [row_count][row_width()] floats, or nothing once a stop is requested. Calls do not overlap, but may come
  // while the engine steps on another thread. Throws if the input cannot be encoded.
  virtual std::vector<float> encode(const MediaInput& input, const std::stop_token& stop) = 0;
};

}  // namespace samovar
