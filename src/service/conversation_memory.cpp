#include "service/conversation_memory.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/log.h"
#include "base/sha256.h"
#include "base/strings.h"
#include "service/picture_prompt.h"
#include "text/chat/template_input.h"

namespace samovar {
namespace {

constexpr size_t kLongestSummary = 4096;  // tokens, for which a compaction's prompt must leave room
constexpr size_t kMaxCallsBack = 64;

// Claude Code keeps its tools when it asks for a summary, and says so in these words.
constexpr std::string_view kSummaryRequest = "Your task is to create a detailed summary of";

bool may_call(const Chat& chat) {
  return !chat.conversation.tools.empty() && chat.choice.kind != ToolChoice::Kind::none;
}

// Whether the chat looks like a compaction, given that its previous turn could call tools.
bool asks_for_summary(const Chat& chat) {
  const std::vector<Message>& messages = chat.conversation.messages;
  if (chat.choice.kind == ToolChoice::Kind::required || !chat.choice.names.empty()) return false;
  const auto question = std::find_if_not(messages.rbegin(), messages.rend(), instructs);
  if (question == messages.rend() || question->role != Role::user) return false;
  return !may_call(chat) || contains(question->content.text(), kSummaryRequest);
}

// A note keeps the time as the local clock showed it, so that the date stays the same in another time zone.
std::time_t to_wall_clock(std::time_t time) {
  std::tm local = fmt::localtime(time);
  return timegm(&local);
}

std::time_t from_wall_clock(std::time_t shown) {
  std::tm local = fmt::gmtime(shown);
  local.tm_isdst = -1;
  return std::mktime(&local);
}

// A turn's note is a JSON object. It may have a "time" from the clock. Under an exact key it may instead have a "date"
// that the client set, and also a "setup": the key of a note {"tools", "variables"} that many turns share.
Json time_note(const Chat& chat) {
  return {{chat.has_chosen_date ? "date" : "time", to_wall_clock(chat.conversation.now.value_or(std::time(nullptr)))}};
}

Json setup_of(const Chat& chat, const ChatRenderer& renderer) {
  Json tools = Json::array();
  for (const Tool& tool : chat.conversation.tools) {
    tools.push_back({{"name", tool.name}, {"description", tool.description}, {"parameters", tool.parameters}});
  }
  return {{"tools", std::move(tools)}, {"variables", renderer.variables_of(chat)}};
}

// Another user may guess a short history and its reply, but not the random id of a tool call. So only a request that
// repeats such an id gets the setup. A note under this key records that the call was made with that setup.
std::string call_key(const std::string& setup_key, const ToolCall& call) {
  return sha256_of(fmt::format("call {} {}", setup_key, call.id));
}

// The keys of the chat's calls, the latest first.
std::vector<std::string> call_keys_of(const Chat& chat, const std::string& setup_key) {
  std::vector<std::string> keys;
  const std::vector<Message>& messages = chat.conversation.messages;
  for (auto message = messages.rbegin(); message != messages.rend() && keys.size() < kMaxCallsBack; ++message) {
    if (!message->calls.empty()) keys.push_back(call_key(setup_key, message->calls.front()));
  }
  return keys;
}

Chat as_compaction(Chat chat, const Json& setup) {
  chat.is_compaction = true;
  if (!chat.conversation.tools.empty()) return chat;
  for (const Json& tool : setup.at("tools")) {
    chat.conversation.tools.push_back({tool.at("name"), tool.at("description"), tool.at("parameters")});
  }
  chat.choice.kind = ToolChoice::Kind::none;
  return chat;
}

// The length of the longest prefix of `text` that is cached, in memory or on disk.
size_t count_cached(const Request& params, TextView text, EngineThread& engine) {
  const size_t in_memory = engine.cached_length(params.owner, text);
  const disk::SharedLease& lease = params.disk_lease;
  if (!lease) return in_memory;
  auto search = lease->store().find(lease, {params.owner.salt, text}, {}, {.paged = in_memory});
  return search.wait_for(disk::kPatience) == std::future_status::ready ? search.get().paged : in_memory;
}

}  // namespace

std::optional<Json> ConversationMemory::find_setup(const Chat& chat, const ConversationKeys& keys,
                                                   const Request& params) {
  const std::optional<disk::Note> found = notes_.find(params, keys.exact());
  if (!found) return std::nullopt;
  const std::string setup_key = Json::parse(found->text).value("setup", "");
  if (setup_key.empty() || !notes_.find(params, call_keys_of(chat, setup_key))) return std::nullopt;
  const std::optional<disk::Note> setup = notes_.find(params, std::array{setup_key});
  if (!setup) return std::nullopt;
  return std::make_optional<Json>(parse_json(setup->text, "A note"));
}

std::vector<ConversationMemory::Variant> ConversationMemory::variants_of(const Chat& chat, const Request& params) {
  if (!keeps_clock_time(chat) && !asks_for_summary(chat)) return {};
  const ConversationKeys keys(params.owner.salt, chat.conversation);
  if (keys.all().empty()) return {};

  std::vector<Variant> variants;
  Chat variant = chat;
  if (const auto found = keeps_clock_time(chat) ? notes_.find(params, keys.all()) : std::nullopt) {
    const Json turn = Json::parse(found->text);
    variant.has_chosen_date = turn.contains("date");
    if (const auto time = turn.find(variant.has_chosen_date ? "date" : "time"); time != turn.end()) {
      variant.conversation.now = from_wall_clock(*time);
      variants.push_back({"date", variant});
    }
  }
  if (!asks_for_summary(chat)) return variants;
  if (const std::optional<Json> setup = find_setup(chat, keys, params)) {
    variant = as_compaction(std::move(variant), *setup);
    variants.push_back({"tools", variant});
    variant.history_variables = model_.renderer().variables_of(chat);
    variants.push_back({"reasoning", variant});
    variant.history_variables = model_.renderer().history_variables_of(chat, setup->at("variables"));
    variants.push_back({"variables", std::move(variant)});
  }
  return variants;
}

// Replaces the chat with the variant that is cheapest to prefill, if any beats the chat as it was sent. Returns what
// that variant keeps from earlier turns.
std::vector<std::string_view> ConversationMemory::choose_best_cached(Chat& chat, std::span<Variant> variants,
                                                                     const Request& params,
                                                                     EngineThread& engine) const {
  struct PrefillCost {
    size_t cached;
    size_t computed;
  };
  const auto cost_of = [&](const MarkedText& prompt) {
    const CacheText text = encode_prompt(prompt, chat.conversation.pictures, model_.model()).cache_text();
    const size_t cached = count_cached(params, text, engine);
    return PrefillCost{cached, text.size() - cached};
  };
  const size_t context = model_.model().context();
  const size_t room = std::min({params.max_tokens, kLongestSummary, context / 16});
  const MarkedText sent = model_.renderer().render(chat).text;
  std::string last_text = sent.text;
  std::optional<PrefillCost> best;
  std::optional<Chat> winner;
  std::vector<std::string_view> changes;
  std::vector<std::string_view> kept;
  for (auto& [keeps, variant] : variants) {
    const MarkedText prompt = model_.renderer().render(variant).text;
    if (std::exchange(last_text, prompt.text) == prompt.text) continue;
    changes.push_back(keeps);
    if (!best) best = cost_of(sent);
    const PrefillCost cost = cost_of(prompt);
    const bool fits = !variant.is_compaction || cost.cached + cost.computed + room <= context;
    if (!fits || cost.cached <= best->cached || cost.computed >= best->computed) continue;
    best = cost;
    winner = std::move(variant);
    kept = changes;
  }
  if (winner) chat = std::move(*winner);
  return kept;
}

std::vector<std::string_view> ConversationMemory::apply_notes(GenerationRequest& request, EngineThread& engine) {
  Chat* chat = std::get_if<Chat>(&request.input);
  if (chat == nullptr) return {};
  chat->has_chosen_date = chat->conversation.now.has_value();
  if (!chat->has_chosen_date) chat->conversation.now = std::time(nullptr);
  std::vector<std::string_view> kept;
  try {
    std::vector<Variant> variants = variants_of(*chat, request.params);
    if (!variants.empty()) kept = choose_best_cached(*chat, variants, request.params, engine);
  } catch (const Error&) {
    log_debug("A conversation is rendered as it was sent: the template refuses it as it was before.");
  }
  if (chat->is_compaction) request.pre_encodes = false;  // the summary will replace the history
  return kept;
}

bool ConversationMemory::keeps_clock_time(const Chat& chat) const {
  return model_.prompter().traits().reads_date && !chat.has_chosen_date;
}

// Stores the turn's setup, and returns the note for its exact keys.
Json ConversationMemory::note_turn(const Chat& chat, const Request& params) {
  Json turn = model_.prompter().traits().reads_date ? time_note(chat) : Json::object();
  if (may_call(chat) && !chat.is_compaction) {
    const std::string setup = write_json(setup_of(chat, model_.renderer()));
    turn["setup"] = sha256_of(fmt::format("setup {} {}", params.owner.salt, setup));
    notes_.put(params, {turn["setup"], setup});
  }
  return turn;
}

// Two users may send the same messages and get the same reply. Nothing tells them apart then, so the note keeps only
// what both have sent. To detect that, even a turn with nothing to keep stores a note, though only in memory.
void ConversationMemory::put_exact(const std::string& key, Json turn, const Request& params) {
  Request in_memory;
  in_memory.owner = params.owner;
  bool matters = !turn.empty();
  if (const std::optional<disk::Note> found = notes_.find(in_memory, std::array{key})) {
    const Json other = Json::parse(found->text);
    matters |= !other.empty();
    for (const char* name : {"date", "setup"}) {
      if (turn.value(name, Json()) != other.value(name, Json())) turn.erase(name);
    }
  }
  notes_.put(matters ? params : in_memory, {key, write_json(turn)});
}

void ConversationMemory::note_request(const GenerationRequest& request) {
  const Chat* chat = std::get_if<Chat>(&request.input);
  if (chat == nullptr || !keeps_clock_time(*chat)) return;
  const ConversationKeys keys(request.params.owner.salt, chat->conversation);
  notes_.put(request.params, {keys.of_question(), write_json(time_note(*chat))});
}

void ConversationMemory::note_reply(const GenerationRequest& request, const Reply& reply) {
  const Chat* chat = std::get_if<Chat>(&request.input);
  if (chat == nullptr) return;
  const ConversationKeys keys(request.params.owner.salt, chat->conversation);
  const Json turn = note_turn(*chat, request.params);
  for (const Choice& choice : reply.choices) {
    put_exact(keys.exact_with(choice.message), turn, request.params);
    if (turn.contains("setup") && !choice.message.calls.empty()) {
      notes_.put(request.params, {call_key(turn.at("setup"), choice.message.calls.front()), "{}"});
    }
    const std::optional<std::string> loose = keys.loose_with(choice.message);
    if (loose && keeps_clock_time(*chat)) notes_.put(request.params, {*loose, write_json(time_note(*chat))});
  }
}

}  // namespace samovar
