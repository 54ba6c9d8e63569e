// The keys by which a conversation is recognized in its later requests, which carry no id. They are hashes of the cache
// salt and of the messages' roles, texts and calls. Clients drop reasoning and rename calls, so neither is part of
// them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/chat/conversation.h"

namespace samovar {

// An exact key covers all messages up to a reply, and that reply. The others are for clients that change a reply or
// what lies before it. Strangers who begin alike share those, so nothing that a client has sent may be kept under them.
class ConversationKeys {
 public:
  ConversationKeys(uint64_t salt, const Conversation& conversation);

  // Those of the turn that this request begins.
  std::string of_question() const;
  std::string exact_with(const Message& reply) const;
  // Of the reply, and the messages up to the user's first. A reply that repeats one in the history has none: that may
  // be an example, which would pass for a reply from then on.
  std::optional<std::string> loose_with(const Message& reply) const;

  // Those of earlier turns, the most telling first. Empty before the first reply, which neither a greeting nor a
  // message that is to be continued counts as.
  const std::vector<std::string>& exact() const { return exact_; }
  const std::vector<std::string>& all() const { return all_; }

 private:
  Message completed(Message reply) const;

  std::string opening_;
  std::string whole_;
  std::string begun_;  // the part of the reply that the client has written
  std::vector<std::string> exact_;
  std::vector<std::string> loose_;
  std::vector<std::string> all_;
};

}  // namespace samovar
