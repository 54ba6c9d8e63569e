// Notices tell the client where the server departed from its request: what was ignored or loosened because a refusal
// would have stopped the client permanently, and what the prompt kept from earlier turns. Each kind of notice is one
// response header.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace samovar {

struct Adjustments;

class Notices {
 public:
  enum class Kind { unknown_field, left_out, loosened_keyword, kept };

  // Once a header is full, further names are dropped, and the header ends in "...".
  void add(Kind kind, std::string_view name);

  void add(const Adjustments& adjustments);

  // The headers, as names and values. The values hold only letters, digits and a little punctuation.
  std::vector<std::pair<std::string_view, std::string>> headers() const;

  // Logs each name that this process has not logged before.
  void log_new_names() const;

 private:
  struct Names {
    std::set<std::string> listed;
    size_t bytes = 0;
    bool has_more = false;
  };

  static constexpr size_t kKinds = 4;
  Names names_[kKinds];
};

// Makes a name from the client safe for a header, a log, a prompt or an error: truncates it and replaces odd
// characters.
std::string as_identifier(std::string_view name);

}  // namespace samovar
