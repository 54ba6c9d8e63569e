// What the server did not do of all that a request asked, where refusing it would have stopped the client for good.
// The reply's headers name it, and also what a prompt has kept from earlier turns without being asked.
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

  // Beyond a header's worth of names, it only notes that there were more.
  void add(Kind kind, std::string_view name);

  void add(const Adjustments& adjustments);

  // Names and values. The values hold only letters, digits and a little punctuation.
  std::vector<std::pair<std::string_view, std::string>> headers() const;

  // Logs each name that no earlier request has had.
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

// A client's name for something, cut short and with odd characters replaced, for a header, a log, a prompt or an error.
std::string as_identifier(std::string_view name);

}  // namespace samovar
