// Reads a user's messages: with editing and history on a terminal, and line by line from anything else.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace samovar::cli {

class Terminal {
 public:
  // On a terminal, this installs a handler so that Ctrl-C sets interrupted() and does not end the process.
  Terminal();
  ~Terminal();

  bool is_interactive() const { return editor_ != nullptr; }

  // Shows text that is not part of the conversation. Does nothing unless the session is interactive.
  void show_hint(std::string_view text) const;

  // Returns nullopt at the end of the input. Pasted text stays one message, and a backslash at the end of a line
  // continues the message.
  std::optional<std::string> read_message();

  // Whether Ctrl-C has been pressed since the last message was read.
  static bool interrupted();

 private:
  class Editor;
  class Pipe;
  std::optional<std::string> read_line(bool continues);

  std::unique_ptr<Editor> editor_;
  std::unique_ptr<Pipe> pipe_;  // if there is no editor
};

}  // namespace samovar::cli
