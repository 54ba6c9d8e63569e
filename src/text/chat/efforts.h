// Finds out which reasoning efforts a chat template knows, and maps a requested effort to the nearest of them.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "text/chat/chat_template.h"

namespace samovar {

struct TemplateTraits;

class EffortScale {
 public:
  // The default scale: low, medium and high, in the variable `reasoning_effort`.
  EffortScale();

  static EffortScale of(const ChatTemplate& chat_template, const TemplateTraits& traits);

  const std::string& variable() const { return variable_; }

  // Whether the template distinguishes at least two efforts, not counting `none`.
  bool has_effect() const { return has_effect_; }

  // Maps none, minimal, low, medium, high, xhigh or max to the nearest known effort; a tie goes to the higher one. Any
  // other word is returned unchanged.
  std::string nearest_to(std::string_view effort) const;

 private:
  std::string variable_ = "reasoning_effort";
  std::map<int, std::string> known_;  // by rank; always has an effort above `none`
  bool has_effect_ = false;
};

}  // namespace samovar
