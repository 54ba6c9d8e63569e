// The flags that shape a reply.
#pragma once

#include <functional>
#include <vector>

#include "cli/command.h"
#include "engine/model.h"

namespace samovar::cli {

class GenerationFlags {
 public:
  void declare(Command& command);

  // The model's own defaults, and over them what the flags say.
  Request make_request(const Model& model, std::vector<TokenId> prompt) const;

  bool shifts_context() const { return context_shift_; }

 private:
  void declare_sampling(Command& command);

  int64_t max_tokens_ = -1;
  bool ignore_eos_ = false;
  bool context_shift_ = false;
  std::optional<int64_t> keep_;
  std::vector<std::function<void(SamplingOptions&)>> changes_;
};

}  // namespace samovar::cli
