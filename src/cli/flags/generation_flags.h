// The flags for a reply's length, context shift and sampling.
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

  // Returns `defaults` with the model's own sampling settings, overridden by the flags. With a context shift,
  // shift_keep_tokens is set to 1; a caller that knows the prompt replaces that with tokens_to_keep().
  ModelDefaults applied_to(ModelDefaults defaults, const Model& model) const;

  bool has_context_shift() const { return context_shift_; }

  // How many tokens at the start survive a context shift. `start` is the prompt, or in a chat the tokens before the
  // first message.
  size_t tokens_to_keep(const Model& model, std::span<const TokenId> start, bool is_chat) const;

  // llama-server accepts --keep without --context-shift, and ignores it. This forgets such a --keep, and returns
  // whether there was one.
  bool drop_unused_keep() { return !context_shift_ && std::exchange(keep_, std::nullopt); }

  // For `serve`, which does not know the prompt yet. --keep -1 gives SIZE_MAX, and the service clamps it.
  size_t max_tokens_to_keep() const { return static_cast<size_t>(keep_.value_or(0)); }

 private:
  void declare_sampling(Command& command);
  void declare_sampler_order_and_mirostat(Command& command);

  int64_t max_tokens_ = -1;
  bool ignore_eos_ = false;
  bool context_shift_ = false;
  std::optional<int64_t> keep_;
  std::vector<std::function<void(SamplingOptions&)>> changes_;  // applied over the model's defaults
  std::optional<std::vector<std::string>> dry_breakers_;
};

}  // namespace samovar::cli
