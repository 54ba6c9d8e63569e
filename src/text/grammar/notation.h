// How a model family writes a tool call's arguments: as JSON, with a quote marker of its own (Gemma 4), or between tags
// (Qwen XML, GLM, MiniCPM 5).
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/json.h"

namespace samovar {

constexpr std::string_view kCdataOpen = "<![CDATA[";
constexpr std::string_view kCdataClose = "]]>";

// Arguments written as key_open KEY key_close VALUE value_close, where a string's value has no quotes.
struct ArgumentTags {
  std::string_view key_open;
  std::string_view key_close;
  std::string_view value_close;
  bool has_cdata = false;  // a string with `<`, `&` or a newline is written in a CDATA section
};

struct Notation {
  // If not empty, strings are written between two of these markers without escapes, and keys have no quotes.
  std::string_view quote;
  std::optional<ArgumentTags> tags;  // used for the outermost object only

  bool is_json() const { return quote.empty(); }
  std::string write_key(const std::string& name) const { return is_json() ? write_json(name) : name; }
  std::string write(const Json& value) const;
  std::string write_between_tags(const Json& value) const;
  std::string write_arguments(const Json& object) const;
};

}  // namespace samovar
