#include "server/slots.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "server/slot_file.h"

namespace samovar::server {
namespace {

// Memory for each token of a slot: its copies in prompts, and in the JSON for the file.
constexpr size_t kBytesOfSlotToken = 96;

class SlotAction {
 public:
  // Reads the request and the slot's tokens. Runs under the request's memory limit.
  SlotAction(const RouteCall& call, std::string_view action, const Fields& body)
      : call_(call),
        action_(action),
        lease_(call.acquire_model(&body)),
        service_(Service::of(lease_)),
        slot_(read_slot()) {
    if (service_.model().pooling()) fail("A model that generates no text has no slots.");
    if (action != "erase") name_ = body.required_text("filename");
    if (action == "save") check_save();
    if (action == "restore") {
      content_ = file().read(service_.model().tokenizer());
    } else {
      content_.text = call_.history_of(service_).slot(call.caller.tenant, slot_);
    }
    if (action == "save" && !content_.text.media.empty())
      fail("The slot holds a picture, and a slot's file has only text. Keep such a conversation with --cache-dir.");
    if (action != "erase") HeapLimit::claim(kBytesOfSlotToken * content_.text.tokens.size());
  }

  Json perform() && {
    if (action_ == "save") return save();
    return action_ == "restore" ? restore() : erase();
  }

 private:
  void check_save() const {
    if (call_.storage.audit().is_broken())
      throw HttpError(503, "The audit log cannot be written, so nothing goes to disk.");
    file().check_replaceable();
  }

  Json save() {
    const SlotText& text = content_.text;
    const PrefillResult prefilled = prefill_and_store(text);
    const size_t size = file().write(text, service_.model().tokenizer());
    audit("write", text, size);
    return {{"id_slot", slot_},
            {"filename", name_},
            {"n_saved", text.tokens.size()},
            {"n_written", size + prefilled.traffic.bytes_written},
            {"state_is_stored", prefilled.is_stored},
            {"timings", {{"save_ms", milliseconds()}}}};
  }

  Json restore() {
    audit("restore", content_.text, content_.bytes);
    const PrefillResult prefilled = prefill_and_store(content_.text);
    content_.text.tokens.resize(prefilled.reusable);
    call_.history_of(service_).set_slot(call_.caller.tenant, slot_, std::move(content_.text));
    return {{"id_slot", slot_},
            {"filename", name_},
            {"n_restored", prefilled.reusable},
            {"n_computed", prefilled.computed},
            {"n_read", content_.bytes + prefilled.traffic.bytes_read},
            {"timings", {{"restore_ms", milliseconds()}}}};
  }

  Json erase() {
    const SlotText& text = content_.text;
    if (!text.tokens.empty())
      service_.engine().erase_sequence({call_.caller.tenant, text.salt}, {text.tokens, text.media});
    call_.history_of(service_).set_slot(call_.caller.tenant, slot_, {});
    return {{"id_slot", slot_}, {"n_erased", text.tokens.size()}};
  }

  // What prefill_and_store() did.
  struct PrefillResult {
    size_t reusable = 0;
    size_t computed = 0;
    disk::Lease::Traffic traffic{};
    bool is_stored = false;
  };

  size_t read_slot() const {
    std::string_view digits = call_.exchange.path();
    digits.remove_prefix(digits.find("/slots/") + std::string_view("/slots/").size());
    size_t slot = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), slot);
    const size_t count = service_.model().options().parallel;
    if (error != std::errc() || end != digits.end() || slot >= count)
      fail("A slot's number is from 0 to {}.", count - 1);
    return slot;
  }

  SlotFile file() const { return {*call_.options.slot_folder, name_, call_.storage.secret(), call_.caller.on_disk}; }

  void audit(std::string_view event, const SlotText& text, size_t bytes) const {
    call_.storage.audit().record(event, {{"tenant", call_.caller.on_disk.name},
                                         {"model", service_.served().defaults().name},
                                         {"kind", "slot"},
                                         {"tokens", text.tokens.size()},
                                         {"bytes", bytes}});
  }

  uint64_t dropped_writes() const { return call_.storage.cache_status().value().counts.dropped; }

  double milliseconds() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

  // Prefills the first `length` tokens, and returns how many were not cached. The prompt has one extra token, so that
  // it either resumes from the cache at `length`, or leaves there all the state that is needed to resume.
  size_t prefill_up_to(const SlotText& text, size_t length, const disk::SharedLease& lease) const {
    TextPrompt prompt{{text.tokens.begin(), text.tokens.begin() + length}};
    prompt.tokens.push_back(text.tokens[std::min(length, text.tokens.size() - 1)]);
    const GenerationRequest request{
        .input = std::vector{std::move(prompt)},
        .params = {
            .max_tokens = 0, .owner = {call_.caller.tenant, text.salt}, .boundaries = {length}, .disk_lease = lease}};
    return length - call_.responder_for(service_).prefill(request).cached_tokens;
  }

  // Brings the tokens into the prefix cache, and returns once the disk cache has them too.
  PrefillResult prefill_and_store(const SlotText& text) const {
    PrefillResult prefilled{std::min(text.tokens.size(), service_.model().context() - 1)};
    std::set<size_t> resume_points{prefilled.reusable};
    if (service_.model().memory().shape.needs_snapshots())
      resume_points.insert(text.resume_points.begin(), text.resume_points.end());
    disk::SharedLease lease = service_.storage().lease_for(call_.caller.on_disk);
    std::future<disk::Lease::Traffic> released = lease ? lease->when_released() : std::future<disk::Lease::Traffic>();
    prefilled.is_stored = lease != nullptr;
    const uint64_t dropped = dropped_writes();
    for (const size_t length : resume_points) {
      if (length > 0 && length <= prefilled.reusable) prefilled.computed += prefill_up_to(text, length, lease);
    }
    lease.reset();
    const WakeEvent never;
    while (released.valid()) {
      if (released.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready)
        prefilled.traffic = released.get();
      call_.exchange.wait(never, Clock::now());  // throws if the client has left or the server is closing
    }
    if (dropped_writes() > dropped) prefilled.is_stored = false;
    call_.audit_record.usage = {.prompt_tokens = prefilled.reusable,
                                .cached_tokens = prefilled.reusable - std::min(prefilled.computed, prefilled.reusable)};
    return prefilled;
  }

  const RouteCall& call_;
  const std::string_view action_;
  const ModelLease lease_;
  Service& service_;
  const size_t slot_;
  std::string name_;  // of the file
  SlotFile::Content content_{};
  const Clock::time_point start_ = Clock::now();
};

}  // namespace

// A client continues after the reply, or after the last message, or sends the same prompt again. The last two are the
// slot's resume points.
SlotText slot_text_of(const GenerationRequest& request, const Reply& reply) {
  const Choice& choice = reply.choices.front();
  const CacheText& cached = choice.finish.value().outcome.text;
  SlotText text{request.params.owner.salt, cached.tokens, {choice.prompt_tokens - 1}, cached.media};
  if (std::holds_alternative<Chat>(request.input) && !reply.message_ends.empty())
    text.resume_points.push_back(reply.message_ends.back().tokens);
  return text;
}

void act_on_slot(const RouteCall& call) {
  if (!call.options.slot_folder)
    throw HttpError(501, "This server does not save slots. Start it with --slot-save-path.");
  const std::optional<std::string> action = call.exchange.query("action");
  if (action != "save" && action != "restore" && action != "erase")
    fail("The query must have action=save, action=restore or action=erase.");
  call.audit_record.action = action.value();
  const auto read = [&](const HeapLimit& /*heap*/) {
    const Json json = call.memory.parsed_body_if_any();
    return SlotAction(call, action.value(), Fields(json, ""));
  };
  const Json answer = call.memory.prepare(read).perform();
  call.respond(answer);  // the lease has ended, so a slow reader keeps no model loaded
}

}  // namespace samovar::server
