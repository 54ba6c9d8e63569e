// Generating a reply as text.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/storage.h"

namespace samovar::cli {

struct ReplyOptions {
  std::vector<std::string> stop_texts;
  bool trim_start = false;  // leave out the spaces and line ends that the reply begins with
  std::function<void(std::string_view text)> show;
  std::function<bool()> cancelled;
};

struct Reply {
  std::string text;
  Outcome outcome;
};

// A running model for the one user at the terminal. Model and storage must outlive it.
class Replier {
 public:
  Replier(const Model& model, std::string name, Storage& storage);

  // Shows a long prompt's progress, and then the text as it comes. Control tokens are no part of the text.
  Reply generate(Request request, const ReplyOptions& options);

  Engine& engine() { return engine_; }

 private:
  void audit(const Outcome& outcome);

  const Model& model_;
  std::string name_;
  Storage& storage_;
  ModelStorage on_disk_;
  Engine engine_;
};

// Token counts and speeds, in one line.
std::string describe_speed(const Outcome& outcome);

}  // namespace samovar::cli
