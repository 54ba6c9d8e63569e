// One reply on its way from the engine's tokens to a C caller's callbacks.
#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "library/handles.h"
#include "service/stop_filter.h"

namespace samovar::library {

class ReplyStream {
 public:
  // A chat has a `start`, and its reasoning is told from its answer.
  ReplyStream(samovar_model& model, const samovar_reply_options& options, std::optional<ReplyStart> start);

  samovar_outcome run(Request request);

 private:
  bool take(TokenId token);
  void sort(const std::vector<ReplyPiece>& pieces);
  void read(const std::string& text);
  bool collect();
  void deliver() noexcept;
  bool is_cancelled() const;
  int64_t ending_of(Ending ending) const;

  samovar_model& model_;
  samovar_reply_options options_;
  std::optional<ReplyReader> reader_;
  bool drops_space_ = false;  // with which some tokenizers begin every text
  StopFilter turn_;
  StopFilter answer_;
  std::vector<ReplyPiece> gathered_;   // by the thread that steps
  std::vector<ReplyPiece> collected_;  // for the caller's thread
  std::atomic<bool> was_declined_ = false;
  std::exception_ptr thrown_;  // by a callback
};

}  // namespace samovar::library
