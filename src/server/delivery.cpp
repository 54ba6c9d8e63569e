#include "server/delivery.h"

#include <algorithm>

#include "api/reply_json.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/utf8.h"

namespace samovar::server {
namespace {

// A long list of inputs joins the queue piece by piece, so that another client's query need not wait for all of it.
constexpr size_t kInputsInTurn = 64;

void throw_if_failed(const Delta& delta) {
  if (!delta.finish || delta.finish->outcome.error.empty()) return;
  if (delta.finish->outcome.lacked_memory) throw std::bad_alloc();
  throw HttpError(delta.finish->outcome.ending == Ending::failed ? 500 : 400, delta.finish->outcome.error);
}

std::chrono::milliseconds silence_for(const ReplyWriter& writer, std::chrono::milliseconds usual) {
  const auto wanted = writer.wanted_ping_interval();
  return wanted ? *wanted : usual;
}

}  // namespace

void announce(const Notices& notices, Exchange& exchange) {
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

void ModelWait::begin_stream() {
  if (exchange_.has_responded()) return;
  exchange_.begin_stream();
  writer_->begin({});
}

void ModelWait::wait(const WakeEvent& wakeup) {
  while (writer_->streams()) {
    exchange_.wait(wakeup, Clock::now() + silence_for(*writer_, longest_silence_));
    if (wakeup.is_set()) return;
    begin_stream();
    writer_->heartbeat({});
    exchange_.stream(writer_->take_events());
  }
  exchange_.wait(wakeup, Clock::time_point::max());
}

bool ModelWait::streams(const HttpError& error) const {
  return writer_->streams() && (exchange_.has_responded() || writer_->streams_refusal(error));
}

void ModelWait::fail(const HttpError& error) {
  begin_stream();
  writer_->fail(error, {});
  exchange_.stream(writer_->take_events());
  exchange_.end_stream();
}

void Delivery::log(const Reply& reply, std::string_view ending) const {
  const Usage& usage = receipt.usage.emplace(reply.usage());
  const std::string place = reply.cache_miss_at();
  log_info("{}: {} prompt tokens, {} reused{}{}, in {:.2f} s; {} generated in {:.2f} s; {}.", label,
           usage.prompt_tokens, usage.cached_tokens,
           usage.restored_tokens == 0 ? "" : fmt::format(", {} of them from disk", usage.restored_tokens),
           place.empty() ? "" : " (left the cache at " + place + ")", usage.prompt_seconds, usage.generated_tokens,
           usage.generation_seconds, ending);
}

// Before the last byte, so that the client's next request can never come first.
void Delivery::pre_encode_next_turn(const GenerationRequest& request, Reply& reply) {
  const Chat* chat = std::get_if<Chat>(&request.input);
  if (chat == nullptr || !request.pre_encodes || request.params.max_tokens == 0) return;
  const ModelLease lease = pool.renew(model);
  if (!lease) return;
  std::vector<TokenId> next_turn;
  try {
    Reservation room(budget, request.params.owner.tenant);
    const HeapLimit heap([&room](size_t bytes) { return room.try_overdraw(bytes); });
    next_turn = model.served.foresee_next_turn(*chat, reply.choices.front().message);
  } catch (const std::bad_alloc&) {
    log_debug("A next turn is not pre-encoded, for lack of memory.");
  }
  reply.pre_encoded_tokens = next_turn.size();
  if (!next_turn.empty()) lease->engine->pre_encode(request.params, std::move(next_turn));
}

void Delivery::cancel(const std::shared_ptr<Job>& job) {
  if (const std::shared_ptr<void> lease = job->take_lease()) model.engine->cancel(job);
}

void Delivery::follow(const GenerationRequest& request, Job& job, Reply& reply, ReplyWriter& writer) {
  const std::chrono::milliseconds silence = silence_for(writer, longest_silence);
  Clock::time_point last_sent = Clock::now();
  while (!reply.is_finished()) {
    if (writer.streams() && Clock::now() - last_sent >= silence) writer.heartbeat(reply);
    if (const std::string events = writer.take_events(); !events.empty()) {
      exchange.stream(events);
      last_sent = Clock::now();
    }
    exchange.wait(job.wakeup(), writer.streams() ? last_sent + silence : Clock::time_point::max());
    for (const Delta& delta : job.take_deltas()) {
      throw_if_failed(delta);
      reply.add(delta);
      if (delta.finish && reply.is_finished()) pre_encode_next_turn(request, reply);
      writer.add(delta, reply);
      const bool forgets_tokens = delta.finish && writer.streams() && !reply.is_finished();
      if (forgets_tokens) reply.forget_tokens(delta.choice);
      job.note_sent(delta, forgets_tokens);
    }
  }
}

void Delivery::end_stream_with(const HttpError& error, const Reply& reply, ReplyWriter& writer) {
  log(reply, fmt::format("ended with error {} ({})", error.status(), reason_to_log(error)));
  receipt.stream_error = error.status();
  writer.fail(error, reply);
  exchange.stream(writer.take_events());
  exchange.end_stream();
}

void Delivery::deliver(ModelLease lease, ParsedRequest& parsed, PreparedJob& prepared) {
  const GenerationRequest& request = parsed.request;
  ReplyWriter& writer = *parsed.writer;
  Reply& reply = prepared.reply;
  try {
    prepared.job->hold_lease(lease);
    lease->engine->submit(prepared.job);
    lease.reset();
    for (const std::string& keyword : prepared.loosened_keywords)
      parsed.notices.add(Notices::Kind::loosened_keyword, keyword);
    announce(parsed.notices, exchange);
    if (writer.streams() && !exchange.has_responded()) {
      exchange.begin_stream();
      writer.begin(reply);
    }
    writer.spill_into([this](std::string_view events) { exchange.stream(events); });
    follow(request, *prepared.job, reply, writer);
  } catch (const Error& error) {
    cancel(prepared.job);
    lease.reset();
    receipt.usage = reply.usage();
    if (!exchange.has_responded()) throw;
    return end_stream_with(HttpError::from(error), reply, writer);
  } catch (const std::bad_alloc&) {
    cancel(prepared.job);
    lease.reset();
    if (!exchange.has_responded()) throw;
    return end_stream_with(out_of_memory(), reply, writer);
  } catch (const ConnectionLost&) {
    cancel(prepared.job);
    log(reply, "the client left");
    throw;
  } catch (...) {
    cancel(prepared.job);
    throw;
  }

  on_reply(request, reply);
  log(reply, openai_finish_reason(reply.choices.front().finish).get<std::string>());
  const Json whole = writer.end(reply);
  if (!writer.streams())
    return exchange.respond_in_pieces(200, kJsonType, [&](const TextSink& sink) { writer.write(whole, sink); });
  exchange.stream(writer.take_events());
  exchange.end_stream();
}

Usage Delivery::evaluate(const GenerationRequest& request) {
  EngineThread& engine = *model.engine;
  PreparedJob prepared = model.served.prepare(request);
  engine.submit(prepared.job);
  try {
    while (!prepared.reply.is_finished()) {
      exchange.wait(prepared.job->wakeup(), Clock::time_point::max());
      for (const Delta& delta : prepared.job->take_deltas()) {
        throw_if_failed(delta);
        prepared.reply.add(delta);
      }
    }
  } catch (...) {
    engine.cancel(prepared.job);
    throw;
  }
  return prepared.reply.usage();
}

void Delivery::collect(Job& job, std::span<std::vector<float>> results, Pooled& pooled) {
  for (size_t done = 0; done < results.size();) {
    exchange.wait(job.wakeup(), Clock::time_point::max());
    for (Delta& delta : job.take_deltas()) {
      throw_if_failed(delta);
      const Outcome& outcome = delta.finish.value().outcome;
      results[delta.choice] = std::move(delta.pooled);
      pooled.tokens += outcome.prompt_tokens;
      pooled.cached_tokens += outcome.prompt_tokens - outcome.computed_prompt_tokens;
      receipt.usage = {.prompt_tokens = pooled.tokens, .cached_tokens = pooled.cached_tokens};
      ++done;
    }
  }
}

void Delivery::deliver(ModelLease lease, const ParsedEmbeddingRequest& parsed) {
  EngineThread& engine = *lease->engine;
  const Clock::time_point start = Clock::now();
  const size_t size = parsed.request.inputs.size();
  const size_t turn = std::max(kInputsInTurn, model.model.options().parallel);
  Pooled pooled{std::vector<std::vector<float>>(size)};
  for (size_t first = 0; first < size; first += turn) {
    const size_t count = std::min(turn, size - first);
    const std::shared_ptr<Job> job = model.served.prepare(parsed.request, first, count);
    engine.submit(job, first == 0 ? EngineThread::Place::new_one : EngineThread::Place::kept);
    try {
      collect(*job, std::span(pooled.results).subspan(first, count), pooled);
    } catch (...) {
      engine.cancel(job);
      log_info("{}: ended early, after {} tokens.", label, pooled.tokens);
      throw;
    }
  }
  log_info("{}: {} input{} of {} tokens, {} reused, in {:.2f} s.", label, size, size == 1 ? "" : "s", pooled.tokens,
           pooled.cached_tokens, std::chrono::duration<double>(Clock::now() - start).count());
  lease.reset();
  LazyDocument response;
  response.root = parsed.write(pooled, response.lists);
  exchange.respond_in_pieces(200, kJsonType, [&](const TextSink& sink) { response.write(sink); });
}

}  // namespace samovar::server
