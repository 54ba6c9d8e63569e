// The flags that replace a model's chat template.
#pragma once

#include <optional>

#include "cli/args/command.h"
#include "text/chat/chat_template.h"
#include "text/chat/model_templates.h"

namespace samovar::cli {

class TemplateFlags {
 public:
  void declare(Command& command);

  bool are_given() const { return source_.has_value(); }

  // Returns the template that the flags give, or else the model's own.
  ChatTemplate template_for(const Checkpoint& checkpoint) const;

 private:
  std::optional<TemplateSource> source_;
};

}  // namespace samovar::cli
