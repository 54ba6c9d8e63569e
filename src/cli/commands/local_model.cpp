#include "cli/commands/local_model.h"

#include "base/log.h"
#include "base/progress.h"

namespace samovar::cli {
namespace {

// The terminal never returns to an earlier conversation, so the KV cache needs room for only one context.
ModelOptions options_for_one_context(const ModelFlags& flags, const StorageOptions& storage) {
  ModelOptions options = storage.applied_to(flags.options);
  options.memory.max_contexts = 1;
  return options;
}

ServiceSetup for_one_user(ServiceSetup setup, const ModelFlags& flags) {
  setup.name = flags.source.name();
  setup.pacing = Pacing::on_demand;  // so that a pager that stops reading stops the model
  return setup;
}

Service open_for_one_user(const ModelFlags& flags, const StorageOptions& storage, ServiceSetup setup) {
  ModelOptions options = options_for_one_context(flags, storage);
  const std::filesystem::path path = flags.locate(options);
  options.vision = flags.source.with_projector(options.vision, path);
  return {path, options, for_one_user(std::move(setup), flags)};
}

// Runs `prepare`, and rewords a PromptTooLong for the terminal. The service's own message is for a server's clients.
template <class Prepare>
PreparedJob reword_prompt_too_long(const Model& model, const Prepare& prepare) {
  try {
    return prepare();
  } catch (const PromptTooLong& error) {
    const auto [tokens, context] = error.sizes;
    throw PromptTooLong(
        error.sizes,
        model.context_is_at_limit()
            ? fmt::format("The prompt needs {} tokens, but this model has at most {} positions. Shorten the prompt.",
                          tokens, context)
            : fmt::format("The prompt needs {} tokens, but the context holds {}. Shorten the prompt or raise -c.",
                          tokens, context));
  }
}

}  // namespace

LocalModel::LocalModel(const ModelFlags& flags, const StorageOptions& storage, ServiceSetup setup)
    : storage_(storage), service_(open_for_one_user(flags, storage, std::move(setup))) {}

void LocalModel::check(const GenerationRequest& request) const {
  reword_prompt_too_long(model(), [&] { return served().prepare(request); });
}

void LocalModel::start() {
  service_.attach(storage_);
  service_.start();
}

void LocalModel::audit(const Usage& usage) {
  storage_.audit().record("request", {{"tenant", disk::Tenant().name},
                                      {"model", served().defaults().name},
                                      {"prompt_tokens", usage.prompt_tokens},
                                      {"cached_tokens", usage.cached_tokens},
                                      {"disk_tokens", usage.restored_tokens},
                                      {"generated_tokens", usage.generated_tokens}});
}

Reply LocalModel::generate(GenerationRequest& request, const std::function<void(const ReplyPiece&)>& on_piece,
                           const std::function<bool()>& is_cancelled) {
  request.params.disk_lease = service_.storage().lease_for();
  PreparedJob prepared = reword_prompt_too_long(model(), [&] { return service_.prepare(request); });
  for (const std::string& keyword : prepared.adjustments.loosened_keywords)
    log_warning("The keyword '{}' of a schema cannot be enforced.", keyword);
  if (const size_t count = prepared.adjustments.dropped_messages; count > 0)
    log_info("The context is nearly full; {} of the oldest messages were dropped.", count);

  const size_t prompt_tokens = prepared.reply.choices.front().prompt_tokens;
  std::optional<Progress> progress;
  // The bar starts anew after a picture, whose time would make its estimate far too long.
  const auto show = [&](const PromptProgress& read) {
    if (read.awaits_media) {
      progress.reset();
      return log_info("Looking at a picture.");
    }
    if (!progress) progress.emplace("Reading the prompt", prompt_tokens, Progress::Unit::count);
    progress->update(read.evaluated);
  };
  Stream stream = service_.submit(request, std::move(prepared));
  stream.read(
      [&](const Delta& delta) {
        if (delta.progress) show(*delta.progress);
        if (delta.token || delta.finish) progress.reset();
        for (const ReplyPiece& piece : delta.pieces) on_piece(piece);
      },
      is_cancelled);
  audit(stream.reply().usage());
  service_.pre_encode(request, stream.reply());
  return std::move(stream.reply());
}

std::string describe_speed(const Usage& usage) {
  const auto rate = [](size_t tokens, double seconds) { return static_cast<double>(tokens) / seconds; };
  std::string line =
      fmt::format("{} prompt tokens ({} cached{}) at {:.0f} a second", usage.prompt_tokens, usage.cached_tokens,
                  usage.restored_tokens == 0 ? "" : fmt::format(", {} from disk", usage.restored_tokens),
                  rate(usage.prompt_tokens - usage.cached_tokens, usage.prompt_seconds));
  // The first token comes from the prefill.
  if (usage.generated_tokens < 2) return line;
  line += fmt::format(", {} generated at {:.1f} a second", usage.generated_tokens,
                      rate(usage.generated_tokens - 1, usage.generation_seconds));
  if (usage.drafted_tokens == 0) return line;
  return line + fmt::format(" ({} of {} draft tokens accepted)", usage.accepted_tokens, usage.drafted_tokens);
}

}  // namespace samovar::cli
