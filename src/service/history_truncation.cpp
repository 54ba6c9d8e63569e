#include "service/history_truncation.h"

#include <algorithm>

#include "service/picture_prompt.h"
#include "text/chat/template_input.h"

namespace samovar {
namespace {

constexpr size_t kCutsInContext = 4;
constexpr size_t kTokensAroundMessage = 4;  // an estimate, which affects only the spacing of the cuts

size_t tokens_in_message(const Message& message, const PictureSet& pictures, const Model& model) {
  std::string text = message.content.text();
  for (const ToolCall& call : message.calls) text += call.arguments;
  if (!pictures.marks_in(text).empty())
    return encode_prompt({text}, pictures, model).tokens.size() + kTokensAroundMessage;
  return model.tokenizer().encode(text, {.add_special = false}).size() + kTokensAroundMessage;
}

// The indices after `first` at which the kept history may begin, in order. The last is the latest possible one.
std::vector<size_t> possible_cuts(const Conversation& conversation, size_t first, const ServedModel& model) {
  const std::vector<Message>& messages = conversation.messages;
  const size_t step = std::max<size_t>(model.model().context() / kCutsInContext, 1);
  std::vector<size_t> cuts;
  size_t tokens = 0;
  size_t steps = 0;
  size_t latest = first;
  for (size_t i = first + 1; i < messages.size(); ++i) {
    tokens += tokens_in_message(messages[i - 1], conversation.pictures, model.model());
    if (messages[i].role == Role::tool) continue;
    latest = i;
    if (tokens / step > steps) cuts.push_back(i);
    steps = tokens / step;
  }
  if (latest > first && (cuts.empty() || cuts.back() < latest)) cuts.push_back(latest);
  return cuts;
}

// Drops the messages in [first, end). Tools that they loaded stay callable, so these join the conversation's tools. If
// the cut falls inside a turn, the user message that began the turn is kept, because it holds an agent's task.
Chat without_messages(Chat chat, size_t first, size_t end) {
  Conversation& conversation = chat.conversation;
  std::vector<Message> all = std::exchange(conversation.messages, {});
  size_t task = end;
  while (task > first && all[task].role != Role::user) --task;
  for (size_t i = 0; i < all.size(); ++i) {
    if (i < first || i >= end || (i == task && all[i].role == Role::user)) {
      conversation.messages.push_back(std::move(all[i]));
    } else {
      std::ranges::move(all[i].loaded_tools, std::back_inserter(conversation.tools));
    }
  }
  return chat;
}

}  // namespace

size_t truncate_history(GenerationRequest& request, const ServedModel& model) {
  if (!request.history_limit || !std::holds_alternative<Chat>(request.input)) return 0;
  const size_t max_tokens = *request.history_limit;
  Chat& chat = std::get<Chat>(request.input);
  const auto is_too_long = [&](const Chat& trial) { return model.encode(trial).tokens.size() > max_tokens; };
  if (!is_too_long(chat)) return 0;
  const std::vector<Message>& messages = chat.conversation.messages;
  const auto first = static_cast<size_t>(std::ranges::find_if_not(messages, instructs) - messages.begin());
  const std::vector<size_t> cuts = possible_cuts(chat.conversation, first, model);
  if (cuts.empty()) return 0;
  const size_t cut = *std::partition_point(cuts.begin(), cuts.end() - 1,
                                           [&](size_t end) { return is_too_long(without_messages(chat, first, end)); });
  const size_t before = messages.size();
  chat = without_messages(std::move(chat), first, cut);
  return before - chat.conversation.messages.size();
}

}  // namespace samovar
