#include "service/conversation_keys.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/sha256.h"
#include "base/strings.h"
#include "text/chat/repairs.h"
#include "text/chat/template_input.h"

namespace samovar {
namespace {

constexpr size_t kMaxTurnsBack = 64;

std::string key_after(const std::string& before, const Message& message) {
  Json parts = Json::array({before, message.role, trimmed(without_billing_header(message.content.text()))});
  for (const ToolCall& call : message.calls) parts.push_back(Json::array({call.name, arguments_of(call)}));
  return sha256_of(write_json(parts));
}

std::string question_key(const std::string& messages_key) { return sha256_of("question " + messages_key); }

}  // namespace

ConversationKeys::ConversationKeys(uint64_t salt, const Conversation& conversation)
    : history_key_(std::to_string(salt)) {
  std::span<const Message> history = conversation.messages;
  if (conversation.continues_last_message()) {
    answer_prefix_ = history.back().content.text();
    history = history.first(history.size() - 1);
  }
  for (const Message& message : history) {
    const std::string before = std::exchange(history_key_, key_after(history_key_, message));
    // A tool call also ends the opening, because an agent may work from its system prompt alone.
    if (opening_key_.empty() && (message.role == Role::user || !message.calls.empty()))
      opening_key_ = "opening " + history_key_;
    if (message.role != Role::assistant || opening_key_.empty()) continue;
    exact_.push_back(history_key_);
    loose_.push_back(key_after(opening_key_, message));
    all_.insert(all_.end(), {question_key(before), history_key_});
  }
  for (std::vector<std::string>* keys : {&exact_, &loose_, &all_}) std::ranges::reverse(*keys);
  const size_t turns = std::min(exact_.size(), kMaxTurnsBack);
  exact_.resize(turns);
  all_.resize(2 * turns);
  std::copy_n(loose_.begin(), turns, std::back_inserter(all_));
}

Message ConversationKeys::with_answer_prefix(Message reply) const {
  reply.content.flatten().insert(0, answer_prefix_);
  return reply;
}

std::string ConversationKeys::of_question() const { return question_key(history_key_); }

std::string ConversationKeys::exact_with(const Message& reply) const {
  return key_after(history_key_, with_answer_prefix(reply));
}

std::optional<std::string> ConversationKeys::loose_with(const Message& reply) const {
  std::string key = key_after(opening_key_, with_answer_prefix(reply));
  if (opening_key_.empty() || std::ranges::find(loose_, key) != loose_.end()) return std::nullopt;
  return key;
}

}  // namespace samovar
