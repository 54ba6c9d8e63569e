// The keys by which a conversation is recognized in its later requests, which carry no id. They are hashes of the cache
// salt and of the messages' roles, texts and tool calls. Reasoning and call ids are left out, because clients drop or
// change them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/chat/conversation.h"

namespace samovar {

// Each turn has three keys:
//
// - The exact key covers all messages up to the reply, and the reply.
// - The question key covers the same messages without the reply, for clients that change a reply.
// - The loose key covers the messages up to the user's first, and the reply, for clients that change the history.
//
// Unrelated users who begin alike share the last two, so nothing that a client has sent may be stored under those.
class ConversationKeys {
 public:
  ConversationKeys(uint64_t salt, const Conversation& conversation);

  // The keys of the turn that this request begins.
  std::string of_question() const;
  std::string exact_with(const Message& reply) const;

  // A reply that repeats one in the history gets no loose key. The earlier one may be a few-shot example, which would
  // be mistaken for a real reply from then on.
  std::optional<std::string> loose_with(const Message& reply) const;

  // The keys of earlier turns, the most specific and most recent first. Empty before the first reply. A greeting does
  // not count as a reply, and neither does a message that is to be continued.
  const std::vector<std::string>& exact() const { return exact_; }
  const std::vector<std::string>& all() const { return all_; }

 private:
  Message with_answer_prefix(Message reply) const;

  std::string opening_key_;
  std::string history_key_;
  std::string answer_prefix_;  // the start of the reply, if the client has written it
  std::vector<std::string> exact_;
  std::vector<std::string> loose_;
  std::vector<std::string> all_;
};

}  // namespace samovar
