// What the C API's two opaque types are.
#pragma once

#include <samovar.h>

#include <atomic>
#include <optional>

#include "library/shared_engine.h"
#include "runtime/model.h"
#include "text/chat/prompter.h"

struct samovar_model {
  // Refuses all that it can before it reads weights.
  samovar_model(const char* path, const samovar_model_options& options);

  // Throws unless the model can take these tokens, which the argument `name` has become.
  void check_length(std::span<const samovar::TokenId> tokens, std::string_view name) const;

  const samovar::Model model;
  const std::optional<samovar::Prompter> prompter;  // if it generates
  const samovar::Request usual_request;
  samovar::library::SharedEngine engine;
};

struct samovar_cancellation {
  std::atomic<bool> is_cancelled = false;
  static_assert(std::atomic<bool>::is_always_lock_free, "a signal handler may set it");
};
