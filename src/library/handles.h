// The C API's two opaque types.
#pragma once

#include <samovar.h>

#include <atomic>

#include "api/refused_media.h"
#include "service/service.h"

struct samovar_model {
  // Loads the model. Options and headers are checked before any weights are read.
  samovar_model(const char* path, const samovar_model_options& options);

  const samovar::Model& model() const { return service.model(); }

  samovar::Service service;
  samovar::RefusedMedia refused_media;
};

struct samovar_cancellation {
  std::atomic<bool> is_cancelled = false;
  static_assert(std::atomic<bool>::is_always_lock_free, "a signal handler may set it");
};
