// Looks up the tool that a model's call names among the request's tools, and answers the parser's questions about its
// schema. A schema that is too complex to query is treated as allowing anything.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>

#include "text/reply/tools.h"

namespace samovar {

constexpr size_t kLongestName = 256;  // of a tool or an argument

inline bool is_name_byte(char byte) {
  const auto lower = static_cast<char>(byte | ' ');
  return (lower >= 'a' && lower <= 'z') || (byte >= '0' && byte <= '9') || byte == '_' || byte == '-';
}

class DeclaredTool {
 public:
  DeclaredTool() = default;

  // Finds the tool with this name, or the only one that the name can mean, as `functions.write` means `write`. The
  // object converts to false if there is none.
  DeclaredTool(std::span<const Tool> tools, std::string_view name);

  explicit operator bool() const { return tool_ != nullptr; }
  const std::string& name() const { return name_; }  // the declared name, or else the name as written

  const std::set<std::string>& keys() const { return keys_; }
  unsigned types_of(const std::string& key) const;  // a mask of json_type bits
  bool has_all_required(const Json& arguments) const;

  // Whether a member seems to be at the wrong depth, as happens after one bracket too many or too few.
  bool has_misplaced_member(const Json& arguments) const;

 private:
  const Tool* tool_ = nullptr;
  std::string name_;
  std::set<std::string> keys_;
};

}  // namespace samovar
