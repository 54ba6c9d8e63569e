// Turns any conversation that a client may send into a prompt, with any chat template. It probes the template once
// (template_traits.h), and repairs each conversation to fit what the template supports (repairs.h).
#pragma once

#include <string>
#include <vector>

#include "text/chat/conversation.h"
#include "text/chat/template_traits.h"
#include "text/reply/reply_reader.h"

namespace samovar {

struct ChatPrompt {
  MarkedText text;
  ReplyStart start = ReplyStart::fresh;
  bool reasoning_is_over = false;  // the prompt has closed the reasoning, as when thinking is off
  std::string answer_prefix;       // the start of the answer, if the client has written it (assistant prefill)
};

// Any number of threads may use one at once.
class Prompter {
 public:
  // For `picture_placeholder` see TemplateTraits. A prompt has marks for its pictures: see picture_rendering.h.
  explicit Prompter(ChatTemplate chat_template, std::string picture_placeholder = {});

  const ChatTemplate& chat_template() const { return template_; }
  const TemplateTraits& traits() const { return traits_; }

  // A last message from the assistant is continued. Throws if the template refuses the conversation.
  ChatPrompt render(Conversation conversation) const;

  // For compactions: like render(), but the history before the trailing user messages is rendered as it was before they
  // arrived, with the variables that it had then. Otherwise many templates would drop its reasoning, or begin
  // differently for another effort, and so miss the prefix cache.
  ChatPrompt render_keeping_history(const Conversation& conversation, const Json& history_variables) const;

  // How the next turn's prompt will begin, once this reply is part of the history.
  MarkedText render_next_turn(Conversation conversation, Message reply) const;

 private:
  MarkedText render_history(const Conversation& conversation) const;
  ChatPrompt open_reply(MarkedText history) const;
  void continue_from(const Message& continued, ChatPrompt& prompt) const;

  ChatTemplate template_;
  TemplateTraits traits_;
};

// For each message, the byte offset in the prompt at which its text, or the name of its last call, ends. A message
// whose text the template has changed, moved or dropped gets the offset of the message before.
std::vector<size_t> find_message_ends(const MarkedText& prompt, const Conversation& conversation);

}  // namespace samovar
