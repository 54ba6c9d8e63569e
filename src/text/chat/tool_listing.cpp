#include "text/chat/tool_listing.h"

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "text/chat/probe.h"
#include "text/chat/template_input.h"

namespace samovar {
namespace {

using Shape = ToolListing::Shape;

constexpr size_t kMaxTriedNames = 300;
constexpr std::string_view kWordsForTools[] = {"tool", "func", "call", "api", "plugin", "action", "skill", "command"};

std::vector<Tool> sample_tools() { return {sample_tool("first_tool"), sample_tool("last_tool")}; }

MarkedText render_listing(const ChatTemplate& chat_template, const ToolListing& listing,
                          std::vector<Tool> tools = sample_tools()) {
  Conversation sample{{{Role::user, "QUESTION"}}, std::move(tools)};
  if (listing.is_in_system_message) sample.messages.insert(sample.messages.begin(), {Role::system, "SYSTEM_TEXT"});
  return render_sample(chat_template, {.listing = listing}, std::move(sample));
}

bool shows_whole_tools(std::string_view text) {
  return has_in_order(text, {"first_tool", "last_tool"}) && contains(text, "TOOL_DESCRIPTION") &&
         contains(text, "some_key");
}

// The text within the range that the template itself has written, without what came from messages.
std::string template_text_in(const MarkedText& prompt, ByteRange within) {
  std::string words;
  size_t done = within.begin;
  for (const ByteRange range : prompt.from_messages) {
    if (range.begin >= within.end) break;
    if (range.begin > done) words.append(prompt.text, done, range.begin - done);
    done = std::max(done, range.end);
  }
  return done < within.end ? words.append(prompt.text, done, within.end - done) : words;
}

size_t count_words_for_tools(std::string_view text) {
  const std::string lower = lower_cased(text);
  size_t count = 0;
  for (const std::string_view word : kWordsForTools) {
    for (size_t at = lower.find(word); at != std::string::npos; at = lower.find(word, at + 1)) ++count;
  }
  return count;
}

// A template prints many of its variables, such as a default system prompt. A variable counts as meant for tools if its
// name suggests tools, if the text that the template adds for it does, or if the template reads tools' fields from it.
bool is_meant_for_tools(const ChatTemplate& chat_template, const ToolListing& listing, const MarkedText& listed) {
  const auto count_in = [](const MarkedText& prompt) {
    return count_words_for_tools(template_text_in(prompt, {0, prompt.text.size()}));
  };
  if (count_words_for_tools(listing.name) > 0) return true;
  const MarkedText unlisted = render_listing(chat_template, listing, {});
  const bool reads_fields = !contains(listed.text, "\"description\"") && !contains(listed.text, "'description'");
  return reads_fields || count_in(listed) > count_in(unlisted);
}

std::optional<ToolListing> try_listing(const ChatTemplate& chat_template, ToolListing listing) {
  // A template that prints the variable directly wants JSON text, since a list would come out in Python's notation. But
  // `tools` is a list wherever that works, as in transformers.
  const bool is_usual = listing.name == "tools" && !listing.is_in_system_message;
  const bool prefers_text = !is_usual && contains(render_listing(chat_template, listing).text, "[{'");
  for (const Shape shape : prefers_text ? std::array{Shape::text, Shape::wrapped, Shape::bare}
                                        : std::array{Shape::wrapped, Shape::bare, Shape::text}) {
    listing.shape = shape;
    const MarkedText listed = render_listing(chat_template, listing);
    if (shape == Shape::text && !contains(listed.text, describe_tools(sample_tools(), shape).get<std::string>()))
      continue;
    if (shows_whole_tools(listed.text) && is_meant_for_tools(chat_template, listing, listed)) return listing;
  }
  return std::nullopt;
}

// The likeliest first.
std::vector<ToolListing> listings_to_try(const ChatTemplate& chat_template) {
  const TemplateWords& words = chat_template.words();
  std::vector<ToolListing> listings;
  for (const std::string& name : words.variables) {
    if (name != "tools" && name != "messages" && name != "documents") listings.push_back({name});
  }
  for (const std::string& name : words.attributes) {
    if (name != "content" && name != "role") listings.push_back({name, true});
  }
  for (const std::string& name : words.strings) {
    if (count_words_for_tools(name) > 0 && !contains(name, " ")) listings.push_back({name, true});
  }
  std::stable_partition(listings.begin(), listings.end(),
                        [](const ToolListing& one) { return count_words_for_tools(one.name) > 0; });
  listings.resize(std::min(listings.size(), kMaxTriedNames));
  return listings;
}

// Scores how well `words` explain the syntax: the total size of its markers and keys if all occur in order, else 0.
size_t score_instructions(std::string_view words, const CallSyntax& syntax) {
  constexpr std::string_view kLayout = " \t\r\n\\{}";  // ignored, since instructions and real calls differ in these
  const std::string instructions = without_characters(words, kLayout);
  const std::string call = without_characters(syntax.write("@", {{"@", "@"}}), kLayout);
  const std::string example = std::string(syntax.group_open) + call;
  size_t at = 0;
  size_t shown = 0;
  for (std::string_view rest = example; !rest.empty() && at != std::string::npos;) {
    std::string_view piece = rest.substr(0, rest.find('@'));
    rest.remove_prefix(std::min(piece.size() + 1, rest.size()));
    // Instructions need not put their placeholders for names and values in quotes.
    if (piece.ends_with('"')) piece.remove_suffix(1);
    if (rest.starts_with('"')) rest.remove_prefix(1);
    if (piece.size() < 2) continue;
    at = instructions.find(piece, at);
    shown += piece.size();
  }
  return at == std::string::npos ? 0 : shown;
}

}  // namespace

std::optional<ToolListing> find_tool_listing(const ChatTemplate& chat_template) {
  if (auto usual = try_listing(chat_template, {})) return usual;
  const bool renders_without_tools = !render_listing(chat_template, {}, {}).text.empty();
  std::optional<ToolListing> first;
  for (const ToolListing& candidate : listings_to_try(chat_template)) {
    if (!renders_without_tools && count_words_for_tools(candidate.name) == 0) break;
    std::optional<ToolListing> listing = try_listing(chat_template, candidate);
    // SmolLM3 has two listings, and one of them asks for calls as Python code.
    if (listing && find_explained_syntax(chat_template, *listing) != nullptr) return listing;
    if (!first) first = std::move(listing);
  }
  return first;
}

const CallSyntax* find_explained_syntax(const ChatTemplate& chat_template, const ToolListing& listing) {
  const MarkedText listed = render_listing(chat_template, listing);
  if (!shows_whole_tools(listed.text)) return nullptr;
  // The text before and after the tools is scored separately, because a tool's own entry looks much like a call.
  const std::string before = template_text_in(listed, {0, listed.text.find("first_tool")});
  const std::string after = template_text_in(listed, {listed.text.rfind("last_tool"), listed.text.size()});
  const auto score = [&](const CallSyntax& syntax) {
    return std::max(score_instructions(before, syntax), score_instructions(after, syntax));
  };
  const CallSyntax& best = *std::ranges::max_element(call_syntaxes(), {}, score);
  return score(best) > 0 ? &best : nullptr;
}

}  // namespace samovar
