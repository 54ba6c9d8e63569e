// Generating a reply as text.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model.h"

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

// Shows a long prompt's progress, and then the text as it comes. Control tokens are no part of the text.
Reply generate_reply(const Model& model, Engine& engine, Request request, const ReplyOptions& options);

// Token counts and speeds, in one line.
std::string describe_speed(const Outcome& outcome);

}  // namespace samovar::cli
