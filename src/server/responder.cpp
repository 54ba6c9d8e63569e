#include "server/responder.h"

#include <algorithm>

#include "api/reply_json.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/utf8.h"

namespace samovar::server {
namespace {

std::chrono::milliseconds heartbeat_interval_of(const ReplyWriter& writer, std::chrono::milliseconds usual) {
  const auto wanted = writer.wanted_ping_interval();
  return wanted ? *wanted : usual;
}

}  // namespace

void send_notices(const Notices& notices, Exchange& exchange) {
  notices.log_new_names();
  for (const auto& [name, value] : notices.headers()) {
    if (exchange.has_responded()) {
      exchange.stream(fmt::format(": {}: {}\n\n", name, value));
    } else {
      exchange.add_header(name, value);
    }
  }
}

std::string reason_to_log(const HttpError& error) {
  constexpr size_t kLongestReason = 400;
  return valid_utf8(std::string_view(error.reason()).substr(0, kLongestReason));
}

void EarlyStream::begin_stream() {
  if (exchange_.has_responded()) return;
  exchange_.begin_stream();
  writer_->begin({});
}

void EarlyStream::wait(const WakeEvent& wakeup) {
  while (writer_->streams()) {
    exchange_.wait(wakeup, Clock::now() + heartbeat_interval_of(*writer_, heartbeat_interval_));
    if (wakeup.is_set()) return;
    begin_stream();
    writer_->heartbeat({});
    exchange_.stream(writer_->take_events());
  }
  exchange_.wait(wakeup);
}

bool EarlyStream::must_stream(const HttpError& error) const {
  return writer_->streams() && (exchange_.has_responded() || writer_->streams_refusal(error));
}

void EarlyStream::fail(const HttpError& error) {
  begin_stream();
  writer_->fail(error, {});
  exchange_.stream(writer_->take_events());
  exchange_.end_stream();
}

void Responder::log_outcome(const Reply& reply, std::string_view ending) const {
  const Usage& usage = audit_record.usage.emplace(reply.usage());
  const std::string place = reply.cache_miss_at();
  log_info("{}: {} prompt tokens, {} reused{}{}, in {:.2f} s; {} generated in {:.2f} s; {}.", label,
           usage.prompt_tokens, usage.cached_tokens,
           usage.restored_tokens == 0 ? "" : fmt::format(", {} of them from disk", usage.restored_tokens),
           place.empty() ? "" : " (left the cache at " + place + ")", usage.prompt_seconds, usage.generated_tokens,
           usage.generation_seconds, ending);
}

// Queues the prefill of the conversation's next turn. That happens before the reply's last byte is sent, so that the
// client's next request can never arrive first.
void Responder::pre_encode_next_turn(const GenerationRequest& request, Reply& reply) {
  const ModelLease lease = pool.try_passive_lease(service);
  if (!lease) return;
  try {
    Reservation room(budget, request.params.owner.tenant);
    const HeapLimit heap([&room](size_t bytes) { return room.try_overdraw(bytes); });
    reply.pre_encoded_tokens = service.pre_encode(request, reply);
  } catch (const std::bad_alloc&) {
    log_debug("A next turn is not pre-encoded, for lack of memory.");
  }
}

void Responder::send_deltas(const GenerationRequest& request, Stream& stream, ReplyWriter& writer) {
  const std::chrono::milliseconds interval = heartbeat_interval_of(writer, heartbeat_interval);
  Clock::time_point last_sent = Clock::now();
  if (writer.streams()) stream.forget_tokens_of_ended_choices();
  while (!stream.is_finished()) {
    if (writer.streams() && Clock::now() - last_sent >= interval) writer.heartbeat(stream.reply());
    if (const std::string events = writer.take_events(); !events.empty()) {
      exchange.stream(events);
      last_sent = Clock::now();
    }
    exchange.wait(stream.ask_for_more(), writer.streams() ? last_sent + interval : Clock::time_point::max());
    while (const Delta* delta = stream.next()) {
      if (stream.is_finished()) pre_encode_next_turn(request, stream.reply());
      writer.add(*delta, stream.reply());
    }
  }
}

void Responder::end_stream_with(const HttpError& error, const Reply& reply, ReplyWriter& writer) {
  log_outcome(reply, fmt::format("ended with error {} ({})", error.status(), reason_to_log(error)));
  audit_record.stream_error = error.status();
  writer.fail(error, reply);
  exchange.stream(writer.take_events());
  exchange.end_stream();
}

void Responder::send_reply(const ParsedRequest& parsed, Stream& stream) {
  const GenerationRequest& request = parsed.request;
  ReplyWriter& writer = *parsed.writer;
  const Reply& reply = stream.reply();
  try {
    send_notices(parsed.notices, exchange);
    if (writer.streams() && !exchange.has_responded()) {
      exchange.begin_stream();
      writer.begin(reply);
    }
    writer.spill_into([this](std::string_view events) { exchange.stream(events); });
    send_deltas(request, stream, writer);
  } catch (const Error& error) {
    stream.cancel();
    audit_record.usage = reply.usage();
    if (!exchange.has_responded()) throw;
    return end_stream_with(HttpError::from(error), reply, writer);
  } catch (const std::bad_alloc&) {
    stream.cancel();
    if (!exchange.has_responded()) throw;
    return end_stream_with(out_of_memory(), reply, writer);
  } catch (const ConnectionLost&) {
    stream.cancel();
    log_outcome(reply, "the client left");
    throw;
  }

  on_reply(request, reply);
  log_outcome(reply, openai_finish_reason(reply.choices.front().finish).get<std::string>());
  const Json whole = writer.end(reply);
  if (!writer.streams())
    return exchange.respond_in_pieces(200, kJsonType, [&](const TextSink& sink) { writer.write(whole, sink); });
  exchange.stream(writer.take_events());
  exchange.end_stream();
}

Usage Responder::prefill(const GenerationRequest& request) {
  Stream stream = service.submit(request, service.served().prepare(request));
  while (!stream.is_finished()) {
    exchange.wait(stream.ask_for_more());
    while (stream.next() != nullptr) continue;
  }
  return stream.reply().usage();
}

void Responder::send_embeddings(ModelLease lease, const ParsedEmbeddingRequest& parsed) {
  const Clock::time_point start = Clock::now();
  Embeddings embeddings;
  const auto note_usage = [&] {
    audit_record.usage = {.prompt_tokens = embeddings.tokens, .cached_tokens = embeddings.cached_tokens};
  };
  bool was_queued = false;  // if not, the request is logged only as a refusal
  try {
    service.embed(parsed.request, embeddings, [&](const WakeEvent& wakeup) {
      was_queued = true;
      exchange.wait(wakeup);
    });
  } catch (...) {
    if (embeddings.tokens > 0) note_usage();
    if (was_queued) log_info("{}: ended early, after {} tokens.", label, embeddings.tokens);
    throw;
  }
  note_usage();
  const size_t size = parsed.request.inputs.size();
  log_info("{}: {} input{} of {} tokens, {} reused, in {:.2f} s.", label, size, size == 1 ? "" : "s", embeddings.tokens,
           embeddings.cached_tokens, std::chrono::duration<double>(Clock::now() - start).count());
  lease.reset();
  LazyDocument response;
  response.root = parsed.write(embeddings, response.lists);
  exchange.respond_in_pieces(200, kJsonType, [&](const TextSink& sink) { response.write(sink); });
}

}  // namespace samovar::server
