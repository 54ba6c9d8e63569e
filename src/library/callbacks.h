// Calls a C caller's callbacks for one request, until one of them or the caller's cancellation ends it.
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
    if (is_cancelled() || callback(user_data_, text.c_str(), text.size()) != 0) has_declined_ = true;
  }

  bool is_cancelled() const { return has_declined_ || (cancellation_ != nullptr && cancellation_->is_cancelled); }

  // Whether the caller has turned down some text. The engine may have come to its own end meanwhile.
  bool has_declined() const { return has_declined_; }

 private:
  void* user_data_;
  const samovar_cancellation* cancellation_;
  bool has_declined_ = false;
};

}  // namespace samovar::library
