// The flags that shape a reply.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "cli/args/command.h"
#include "runtime/model.h"

namespace samovar::cli {

class GenerationFlags {
 public:
  void declare(Command& command);

  // The model's own defaults, and over them what the flags say. In a conversation, `opening` counts the tokens before
  // the first message, which a shift keeps unless --keep gives a number.
  Request make_request(const Model& model, std::vector<TokenId> prompt, std::optional<size_t> opening) const;

  // llama-server has no use for --keep without a shift either, but accepts it. Returns whether it was given so.
  bool drop_idle_keep() { return !context_shift_ && std::exchange(keep_, std::nullopt); }

  bool shifts_context() const { return context_shift_; }
  size_t most_to_keep() const { return static_cast<size_t>(keep_.value_or(0)); }  // of any prompt
  size_t max_tokens() const { return max_tokens_ >= 0 ? max_tokens_ : SIZE_MAX; }

 private:
  void declare_sampling(Command& command);
  void declare_further_samplers(Command& command);
  size_t tokens_to_keep(const Model& model, std::span<const TokenId> prompt, std::optional<size_t> opening) const;

  int64_t max_tokens_ = -1;
  bool ignore_eos_ = false;
  bool context_shift_ = false;
  std::optional<int64_t> keep_;
  std::vector<std::function<void(SamplingOptions&)>> changes_;
  std::optional<std::vector<std::string>> dry_breakers_;
};

}  // namespace samovar::cli
