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

constexpr size_t kMostTurnsBack = 64;

std::string key_after(const std::string& before, const Message& message) {
  Json parts = Json::array({before, message.role, trimmed(without_billing_header(message.content.text()))});
  for (const ToolCall& call : message.calls) parts.push_back(Json::array({call.name, arguments_of(call)}));
  return sha256_of(write_json(parts));
}

std::string question_key(const std::string& messages_key) { return sha256_of("question " + messages_key); }

}  // namespace

ConversationKeys::ConversationKeys(uint64_t salt, const Conversation& conversation) : whole_(std::to_string(salt)) {
  std::span<const Message> history = conversation.messages;
  if (conversation.continues_last_message()) {
    begun_ = history.back().content.text();
    history = history.first(history.size() - 1);
  }
  for (const Message& message : history) {
    const std::string before = std::exchange(whole_, key_after(whole_, message));
    // An agent may work from its system prompt alone.
    if (opening_.empty() && (message.role == Role::user || !message.calls.empty())) opening_ = "opening " + whole_;
    if (message.role != Role::assistant || opening_.empty()) continue;
    exact_.push_back(whole_);
    loose_.push_back(key_after(opening_, message));
    all_.insert(all_.end(), {question_key(before), whole_});
  }
  for (std::vector<std::string>* keys : {&exact_, &loose_, &all_}) std::ranges::reverse(*keys);
  const size_t turns = std::min(exact_.size(), kMostTurnsBack);
  exact_.resize(turns);
  all_.resize(2 * turns);
  std::copy_n(loose_.begin(), turns, std::back_inserter(all_));
}

Message ConversationKeys::completed(Message reply) const {
  reply.content.flatten().insert(0, begun_);
  return reply;
}

std::string ConversationKeys::of_question() const { return question_key(whole_); }

std::string ConversationKeys::exact_with(const Message& reply) const { return key_after(whole_, completed(reply)); }

std::optional<std::string> ConversationKeys::loose_with(const Message& reply) const {
  std::string key = key_after(opening_, completed(reply));
  if (opening_.empty() || std::ranges::find(loose_, key) != loose_.end()) return std::nullopt;
  return key;
}

}  // namespace samovar
