// One conversation in the terminal: its history, and how its replies are shown. Answers and tool calls go to standard
// output, and reasoning to standard error. Each turn sends the whole history; the prefix cache makes that cheap.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands/local_model.h"
#include "cli/flags/generation_flags.h"

namespace samovar::cli {

class ChatSession {
 public:
  struct Options {
    std::optional<std::string> system_prompt;
    std::optional<Json> tools;  // as the field of /v1/chat/completions
  };

  ChatSession(LocalModel& model, const GenerationFlags& generation, const Options& options);

  // Throws if the conversation cannot take the message. It needs no weights.
  void check(const std::string& text) const;

  // The call whose result the next message is taken for. Null if the next message is the user's own.
  const ToolCall* open_call() const;

  // Adds the message, and shows the model's reply. There is none while further calls wait for their results.
  // If this throws, the conversation stays as it was. A reply that is interrupted counts as far as it got.
  std::optional<Reply> send(const std::string& text, bool is_interactive);

  void clear();

 private:
  GenerationRequest request_with(const std::string& text) const;
  void report_dropped(size_t count);

  LocalModel& model_;
  GenerationRequest opening_;  // its chat has the system prompt and the tools
  std::vector<Message> messages_;
  size_t dropped_ = 0;  // of those, the ones that the last prompt left out
};

}  // namespace samovar::cli
