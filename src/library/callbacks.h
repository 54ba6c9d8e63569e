// Calls a C caller's callbacks for one request. Once a callback has returned non-zero, or the cancellation is set, no
// further callback runs.
#pragma once

#include <samovar.h>

#include <string>

#include "library/handles.h"

namespace samovar::library {

class Callbacks {
 public:
  Callbacks(void* user_data, const samovar_cancellation* cancellation)
      : user_data_(user_data), cancellation_(cancellation) {}

  // Does nothing without a callback or a text. What the callback throws passes through.
  void call(samovar_text_callback callback, const std::string& text) {
    if (callback == nullptr || text.empty()) return;
    if (is_cancelled() || callback(user_data_, text.c_str(), text.size()) != 0) has_refused_text_ = true;
  }

  bool is_cancelled() const { return has_refused_text_ || (cancellation_ != nullptr && cancellation_->is_cancelled); }

  // Whether a callback returned non-zero, or text was withheld after a cancellation. The reply then counts as
  // cancelled, even if the engine had already finished it.
  bool has_refused_text() const { return has_refused_text_; }

 private:
  void* user_data_;
  const samovar_cancellation* cancellation_;
  bool has_refused_text_ = false;
};

}  // namespace samovar::library
