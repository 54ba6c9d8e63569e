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

  // Puts a picture before the text of the next message. Throws if it cannot be used.
  void attach(const std::string& file);

  // Throws if the conversation cannot take the message. It needs no weights.
  void check(const std::string& text) const;

  // The tool call that the next message answers. Null if the next message is an ordinary user message.
  const ToolCall* open_call() const;

  // Adds the message, and shows the model's reply. Returns nullopt if further tool calls still need their results. If
  // this throws, the conversation is unchanged, and the attached pictures are dropped. An interrupted reply stays in
  // the history as far as it got.
  std::optional<Reply> send(const std::string& text, bool is_interactive);

  void clear();

 private:
  GenerationRequest request_with(const std::string& text) const;

  LocalModel& model_;
  GenerationRequest base_request_;  // every turn starts from a copy; it has the system prompt and the tools
  std::vector<Message> messages_;
  PictureSet pictures_;
  Content attached_;
};

}  // namespace samovar::cli
