// Keeps a conversation's prefix where the client's next request alone would not: the template prints a new date after
// midnight, and a request for a summary comes without the tools. Each turn leaves a note of how it was rendered, under
// hashes of its messages. A later turn is rendered the same way if, and only if, the cache then has more of it.
#pragma once

#include "service/conversation_keys.h"
#include "service/engine_thread.h"
#include "service/note_cache.h"
#include "service/served_model.h"

namespace samovar {

// Any number of threads may use one at once. It passes over orders that are no chats. The others need their request's
// owner and disk pass.
class ConversationMemory {
 public:
  // The model must outlive this.
  explicit ConversationMemory(const ServedModel& model) : model_(model) {}

  // Settles the chat's date, and whether it is rendered as a compaction. It may wait for the engine's step.
  // Returns what the prompt now has from earlier turns: any of "date", "tools", "reasoning" and "variables".
  std::vector<std::string_view> resume(GenerationRequest& request, EngineThread& engine);

  // For an order that has been resumed: when its work begins, and when it has ended.
  void remember(const GenerationRequest& request);
  void remember(const GenerationRequest& request, const Reply& reply);

 private:
  // Each keeps one thing more than the one before it.
  struct Variant {
    std::string_view keeps;
    Chat chat;
  };

  std::optional<Json> find_setup(const Chat& chat, const ConversationKeys& keys, const Request& params);
  std::vector<Variant> variants_of(const Chat& chat, const Request& params);
  std::vector<std::string_view> take_best_cached(Chat& chat, std::span<Variant> variants, const Request& params,
                                                 EngineThread& engine) const;
  bool keeps_clock_time(const Chat& chat) const;
  Json note_turn(const Chat& chat, const Request& params);
  void put_exact(const std::string& key, Json turn, const Request& params);

  const ServedModel& model_;
  NoteCache notes_;
};

}  // namespace samovar
