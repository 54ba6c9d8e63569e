#include "text/chat/picture_rendering.h"

#include <set>

#include "base/error.h"
#include "base/log.h"
#include "text/chat/template_input.h"
#include "text/tokenizer/message_marks.h"

namespace samovar {
namespace {

std::vector<std::string> marks_of_users(const Conversation& conversation) {
  std::vector<std::string> marks;
  for (const Message& message : conversation.messages) {
    if (message.role != Role::user) continue;
    const std::string text = message.content.text();
    for (const PictureSet::Mark& mark : conversation.pictures.marks_in(text))
      marks.emplace_back(part_of(text, mark.range));
  }
  return marks;
}

// Returns nothing unless there is one placeholder for each mark.
std::optional<MarkedText> with_placeholders_replaced(const MarkedText& prompt, std::string_view placeholder,
                                                     const std::vector<std::string>& marks) {
  const std::vector<ByteRange> places = find_outside_messages(prompt, placeholder);
  if (places.size() != marks.size()) return std::nullopt;
  MarkedText replaced;
  size_t done = 0;
  for (size_t i = 0; i < marks.size(); ++i) {
    append_part(replaced, prompt, {done, places[i].begin});
    replaced.text += marks[i];
    done = places[i].end;
  }
  append_part(replaced, prompt, {done, prompt.text.size()});
  return replaced;
}

}  // namespace

std::vector<ByteRange> find_outside_messages(const MarkedText& prompt, std::string_view word) {
  std::vector<ByteRange> found;
  for (size_t at = prompt.text.find(word); at != std::string::npos; at = prompt.text.find(word, at + word.size())) {
    if (!touches_message(prompt, {at, at + word.size()})) found.push_back({at, at + word.size()});
  }
  return found;
}

MarkedText render_with_pictures(const ChatTemplate& chat_template, const TemplateTraits& traits,
                                const Conversation& conversation) {
  if (conversation.pictures.empty() || traits.picture_placeholder.empty())
    return render_unrepaired(chat_template, traits, conversation);
  try {
    std::optional<MarkedText> prompt =
        with_placeholders_replaced(render_unrepaired(chat_template, traits, conversation), traits.picture_placeholder,
                                   marks_of_users(conversation));
    if (prompt) return std::move(*prompt);
  } catch (const Error&) {
    log_debug("The chat template refuses a conversation with pictures as typed parts.");
  }
  TemplateTraits as_text = traits;
  as_text.picture_placeholder.clear();
  return render_unrepaired(chat_template, as_text, conversation);
}

void require_all_pictures(const MarkedText& prompt, const Conversation& conversation) {
  if (conversation.pictures.empty()) return;
  std::multiset<const PictureFile*> shown;
  for (const PictureSet::Mark& mark : conversation.pictures.marks_in(prompt.text)) shown.insert(mark.file);
  for (const Message& message : conversation.messages) {
    for (const PictureSet::Mark& mark : conversation.pictures.marks_in(message.content.text())) {
      if (!shown.extract(mark.file))
        fail("The picture '{}' would be left out: put it in the user's last message.", mark.file->place);
    }
  }
}

}  // namespace samovar
