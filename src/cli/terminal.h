// Reads a user's messages: with editing and history on a terminal, and line by line from anything else.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace samovar::cli {

class Terminal {
 public:
  // On a terminal, Ctrl-C no longer ends the process.
  Terminal();
  ~Terminal();

  bool is_interactive() const { return editor_ != nullptr; }

  // Shows text that is no part of the conversation, if a person is there to see it.
  void remark(std::string_view text) const;

  // Nothing at the end of the input. Pasted text stays one message, and a backslash at a line's end continues it.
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
