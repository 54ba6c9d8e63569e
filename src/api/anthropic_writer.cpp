#include "api/anthropic_writer.h"

#include "api/reply_json.h"
#include "base/base64.h"
#include "base/overloaded.h"
#include "base/utf8.h"

namespace samovar {
namespace {

// Clients keep a thinking block only if it has a signature. Ours is base64 of this prefix and any omitted reasoning.
constexpr std::string_view kSignaturePrefix = "samovar";

// How many heartbeats may be sent as plain pings before heartbeat() opens a content block.
constexpr size_t kMaxPingsBeforeBlock = 2;

const char* stop_reason_of(const Finish& finish) {
  constexpr std::array kReasons{"end_turn", "stop_sequence", "tool_use", "max_tokens"};
  const bool fills_context = finish.reason == Finish::Reason::length && finish.outcome.ending == Ending::context_full;
  return fills_context ? "model_context_window_exceeded" : kReasons.at(static_cast<size_t>(finish.reason));
}

Json anthropic_usage(const Reply& reply) {
  const Usage usage = reply.usage();
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.generated_tokens}};
}

class MessageWriter : public ReplyWriter {
 public:
  MessageWriter(const Fields& body, const std::string& model_name) : ReplyWriter(body, model_name) {
    if (const auto thinking = body.object("thinking")) omits_thinking_ = thinking->text("display") == "omitted";
  }

  void take_over(ReplyWriter& early) override {
    auto& other = dynamic_cast<MessageWriter&>(early);
    id_ = other.id_;
    has_started_ = other.has_started_;
    blocks_ = other.blocks_;
    pings_ = other.pings_;
  }

  void add(const Delta& delta, const Reply& reply) override {
    start(reply);
    for (const ReplyPiece& piece : delta.pieces) {
      std::visit(Overloaded{[&](const ReasoningPiece& more) { add_text("thinking", more.text); },
                            [&](const TextPiece& more) { add_text("text", more.text); },
                            [&](const ToolCall& call) { add_call(call); }},
                 piece);
    }
    // Clients ignore the fields of a ping event, so it can carry llama-server's progress and timings.
    Json ping{{"type", "ping"}};
    if (const std::optional<Json> progress = progress_in(delta, reply)) ping["prompt_progress"] = *progress;
    add_timings(ping, reply);
    if (ping.size() > 1) send_named(ping);
  }

  // Claude Code times out on a stream that has only pings, but accepts an empty delta as a sign of life. A delta needs
  // an open block, and that block stays empty if the reply begins with another kind. So a short wait opens none.
  void heartbeat(const Reply& reply) override {
    start(reply);
    send_named({{"type", "ping"}});
    if (blocks_.empty() && ++pings_ <= kMaxPingsBeforeBlock) return;
    if (blocks_.empty()) return add_text(reply.begins_with_reasoning ? "thinking" : "text", "");
    const std::string type = blocks_.back()["type"];
    if (type == "tool_use") return send_delta("input_json", "partial_json", "");
    send_delta(type, type, "");
  }

  Json end(const Reply& reply) override {
    close_block();
    const Finish& finish = *reply.choices.front().finish;
    const Json ending{{"stop_reason", stop_reason_of(finish)},
                      {"stop_sequence", finish.stop_text.empty() ? Json() : Json(finish.stop_text)}};
    send_named({{"type", "message_delta"},
                {"delta", ending},
                {"usage", anthropic_usage(reply)},
                {"timings", timings_of(reply)}});
    send_named({{"type", "message_stop"}});
    Json whole = message(reply);
    whole.update(ending);
    whole["timings"] = timings_of(reply);
    return whole;
  }

  void fail(const HttpError& error, const Reply& /*reply*/) override { send_named(anthropic_error(error)); }

 private:
  Json message(const Reply& reply) const {
    return {
        {"id", id_},          {"type", "message"},      {"role", "assistant"},      {"model", model_name_},
        {"content", blocks_}, {"stop_reason", nullptr}, {"stop_sequence", nullptr}, {"usage", anthropic_usage(reply)}};
  }

  // Sends message_start. Its usage has the count of cached tokens, which only the engine's first step reveals, so the
  // event is delayed until the first delta or heartbeat.
  void start(const Reply& reply) {
    if (!std::exchange(has_started_, true)) send_named({{"type", "message_start"}, {"message", message(reply)}});
  }

  void open_block(Json block) {
    close_block();
    send_named({{"type", "content_block_start"}, {"index", blocks_.size()}, {"content_block", block}});
    blocks_.push_back(std::move(block));
  }

  void send_delta(const std::string& type, const std::string& key, std::string_view text) {
    send_named({{"type", "content_block_delta"},
                {"index", blocks_.size() - 1},
                {"delta", {{"type", type + "_delta"}, {key, text}}}});
  }

  void close_block() {
    if (blocks_.empty()) return;
    if (blocks_.back()["type"] == "thinking") {
      const std::string signature =
          base64_encoded(std::string(kSignaturePrefix) + std::exchange(omitted_thinking_, {}));
      blocks_.back()["signature"] = signature;
      send_delta("signature", "signature", signature);
    }
    send_named({{"type", "content_block_stop"}, {"index", blocks_.size() - 1}});
  }

  void add_text(const std::string& type, const std::string& text) {
    if (blocks_.empty() || blocks_.back()["type"] != type) {
      Json block{{"type", type}, {type, ""}};
      if (type == "thinking") block["signature"] = "";
      open_block(std::move(block));
    }
    if (type == "thinking" && omits_thinking_ && !text.empty()) {
      omitted_thinking_ += text;
      return;
    }
    blocks_.back()[type].get_ref<std::string&>() += text;
    send_delta(type, type, text);
  }

  void add_call(const ToolCall& call) {
    open_block({{"type", "tool_use"}, {"id", call.id}, {"name", call.name}, {"input", Json::object()}});
    blocks_.back()["input"] = LazyJson::verbatim(call.arguments);
    send_delta("input_json", "partial_json", call.arguments);
  }

  std::string id_ = random_id("msg_");
  bool omits_thinking_ = false;
  bool has_started_ = false;
  size_t pings_ = 0;
  std::string omitted_thinking_;  // of the open block
  Json blocks_ = Json::array();   // content blocks; the last one is still open
};

}  // namespace

std::unique_ptr<ReplyWriter> make_message_writer(const Fields& body, const std::string& model_name) {
  return std::make_unique<MessageWriter>(body, model_name);
}

std::optional<std::string> reasoning_in_signature(std::string_view signature) {
  const std::string bytes = base64_decoded(signature).value_or("");
  return bytes.starts_with(kSignaturePrefix) ? std::optional(valid_utf8(bytes.substr(kSignaturePrefix.size())))
                                             : std::nullopt;
}

}  // namespace samovar
