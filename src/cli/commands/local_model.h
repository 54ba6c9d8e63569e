// The service as `run` and `chat` use it: one model for the one user at the terminal.
#pragma once

#include <functional>
#include <string>

#include "cli/flags/model_flags.h"
#include "service/service.h"

namespace samovar::cli {

class LocalModel {
 public:
  // Opens the model, and reads no weights. `setup.name` and `setup.pacing` are filled in here.
  LocalModel(const ModelFlags& flags, const StorageOptions& storage, ServiceSetup setup);

  const Model& model() const { return service_.model(); }
  const ServedModel& served() const { return service_.served(); }

  // Throws if the request cannot work. It needs no weights, so such a request is refused at once.
  void check(const GenerationRequest& request) const;

  // Loads the weights.
  void start();
  bool has_broken_down() const { return service_.has_broken_down(); }

  // Shows the progress of a long prefill, and returns when the reply has ended. A chat with a `history_limit` may lose
  // its oldest messages.
  Reply generate(GenerationRequest& request, const std::function<void(const ReplyPiece&)>& on_piece,
                 const std::function<bool()>& is_cancelled = {});

 private:
  void audit(const Usage& usage);

  Storage storage_;
  Service service_;
};

// Token counts and speeds, in one line.
std::string describe_speed(const Usage& usage);

}  // namespace samovar::cli
