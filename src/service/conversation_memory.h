// Keeps a conversation's prompt prefix stable, so that it stays in the prefix cache, in two cases where the next
// request would render differently: the template prints a new date after midnight, or an agent asks for a summary (a
// compaction) without sending its tools.
//
// Each turn stores a note of how it was rendered, under hashes of its messages. A later turn is rendered the same way
// if, and only if, more of it is then cached. See docs/chat-templates.md.
#pragma once

#include "service/conversation_keys.h"
#include "service/engine_thread.h"
#include "service/note_cache.h"
#include "service/served_model.h"

namespace samovar {

// Any number of threads may use one at once. Requests that are not chats are ignored. A chat's `params` must already
// have their owner and disk lease.
class ConversationMemory {
 public:
  // The model must outlive this.
  explicit ConversationMemory(const ServedModel& model) : model_(model) {}

  // Decides the chat's date, and whether it is rendered as a compaction. May wait for the engine's current step.
  // Returns what the prompt has kept from earlier turns: any of "date", "tools", "reasoning" and "variables".
  std::vector<std::string_view> apply_notes(GenerationRequest& request, EngineThread& engine);

  // Store the notes of a request that has been through apply_notes(): when it is prepared, and when it has ended.
  void note_request(const GenerationRequest& request);
  void note_reply(const GenerationRequest& request, const Reply& reply);

 private:
  // One way to render a chat. In a list of variants, each keeps one more thing from earlier turns than the one before.
  struct Variant {
    std::string_view keeps;
    Chat chat;
  };

  std::optional<Json> find_setup(const Chat& chat, const ConversationKeys& keys, const Request& params);
  std::vector<Variant> variants_of(const Chat& chat, const Request& params);
  std::vector<std::string_view> choose_best_cached(Chat& chat, std::span<Variant> variants, const Request& params,
                                                   EngineThread& engine) const;
  bool keeps_clock_time(const Chat& chat) const;
  Json note_turn(const Chat& chat, const Request& params);
  void put_exact(const std::string& key, Json turn, const Request& params);

  const ServedModel& model_;
  NoteCache notes_;
};

}  // namespace samovar
