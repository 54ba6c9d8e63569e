// The flags that shape a reply.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "cli/args/command.h"
#include "service/served_model.h"

namespace samovar::cli {

class GenerationFlags {
 public:
  void declare(Command& command);

  // The model's own defaults, and over them what the flags say. With a context shift it keeps one token, until the
  // caller knows the prompt and asks tokens_to_keep().
  ModelDefaults applied_to(ModelDefaults defaults, const Model& model) const;

  bool has_context_shift() const { return context_shift_; }

  // What a context shift keeps. `start` is the prompt, or in a chat the tokens before the first message.
  size_t tokens_to_keep(const Model& model, std::span<const TokenId> start, bool is_chat) const;

  // llama-server has no use for --keep without a shift either, but accepts it. Returns whether it was given so.
  bool drop_idle_keep() { return !context_shift_ && std::exchange(keep_, std::nullopt); }

  size_t most_to_keep() const { return static_cast<size_t>(keep_.value_or(0)); }  // of any prompt

 private:
  void declare_sampling(Command& command);
  void declare_further_samplers(Command& command);

  int64_t max_tokens_ = -1;
  bool ignore_eos_ = false;
  bool context_shift_ = false;
  std::optional<int64_t> keep_;
  std::vector<std::function<void(SamplingOptions&)>> changes_;
  std::optional<std::vector<std::string>> dry_breakers_;
};

}  // namespace samovar::cli
