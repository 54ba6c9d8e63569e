// /metrics. What llama-server also reports has its name, so that dashboards keep working.
#include "server/api/queries.h"

namespace samovar::server {

std::string write_metrics(const EngineStatus& status) {
  std::string text;
  const auto add = [&](std::string_view name, std::string_view help, auto value) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n{0} {3}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge", value);
  };
  const auto rate = [](size_t tokens, double seconds) {
    return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
  };
  add("llamacpp:prompt_tokens_total", "Prompt tokens that were computed.", status.computed_tokens);
  add("llamacpp:prompt_seconds_total", "Time from arrival to the first token, over all requests.",
      status.prompt_seconds);
  add("llamacpp:prompt_tokens_seconds", "A request's mean prompt speed.",
      rate(status.computed_tokens, status.prompt_seconds));
  add("llamacpp:tokens_predicted_total", "Tokens that were generated.", status.generated_tokens);
  add("llamacpp:tokens_predicted_seconds_total", "Time spent generating, over all requests.",
      status.generation_seconds);
  add("llamacpp:predicted_tokens_seconds", "A request's mean generation speed.",
      rate(status.generated_tokens, status.generation_seconds));
  add("llamacpp:requests_processing", "Requests that run.", status.load.running);
  add("llamacpp:requests_deferred", "Requests that wait.", status.load.waiting);
  add("llamacpp:n_tokens_max", "The longest prompt and reply so far.", status.longest_sequence);
  add("llamacpp:n_decode_total", "Steps of the engine.", status.steps);
  add("samovar:cached_tokens_total", "Prompt tokens that came from the cache.", status.cached_tokens);
  add("samovar:pre_encoded_tokens_total", "Tokens that were computed ahead of a next turn.", status.pre_encoded_tokens);
  add("samovar:pre_encodings_pending", "Next turns that are still to be pre-encoded.", status.pending_pre_encodings);
  add("samovar:preemptions_total", "Times that a request went back to waiting for lack of pages.",
      status.load.preemptions);
  add("samovar:cache_pages", "Pages of 64 tokens in the pool.", status.load.pages);
  add("samovar:cache_pages_busy", "Pages that requests hold.", status.load.busy_pages);
  add("samovar:cache_pages_idle", "Pages that are kept for reuse.", status.load.idle_pages);
  add("process_resident_memory_bytes", "Resident memory.", resident_memory());
  return text;
}

}  // namespace samovar::server
