// The body of /metrics. Metrics that llama-server also reports have the same names, so that dashboards keep working.
#include <algorithm>
#include <numeric>

#include "api/queries.h"
#include "base/strings.h"

namespace samovar {
namespace {

// Builds Prometheus's text exposition format, which requires all samples of one metric to be adjacent.
class Exposition {
 public:
  template <class Number>
  void add(std::string_view name, std::string_view help, Number value, const std::string& labels = "") {
    auto family = std::ranges::find(families_, name, &Family::name);
    if (family == families_.end()) {
      const bool only_grows = name.ends_with("_total") || name.ends_with("_max");
      family = families_.insert(family, {name, fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                                                           only_grows ? "counter" : "gauge")});
    }
    family->lines += fmt::format("{}{} {}\n", name, labels.empty() ? "" : "{" + labels + "}", value);
  }

  std::string text() const {
    std::string text;
    for (const Family& family : families_) text += family.lines;
    return text;
  }

 private:
  struct Family {
    std::string_view name;
    std::string lines;
  };

  std::vector<Family> families_;
};

std::string label_of(std::string_view name, std::string_view value) {
  std::string escaped;
  for (const char letter : value) {
    if (letter == '"' || letter == '\\' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return fmt::format("{}=\"{}\"", name, escaped);
}

double ratio(size_t count, double whole) { return whole > 0 ? static_cast<double>(count) / whole : 0; }

std::string with_label(std::string labels, std::string_view name, std::string_view value) {
  append_with_separator(labels, ",", label_of(name, value));
  return labels;
}

void add_step_metrics(Exposition& metrics, const StepCounts& counts, const std::string& model) {
  const std::vector<size_t>& accepted = counts.accepted_tokens;
  metrics.add("llamacpp:n_decode_total", "Steps of the engine.", counts.steps, model);
  metrics.add("llamacpp:n_busy_slots_per_decode", "The mean number of sequences in a step.",
              ratio(counts.sequences, static_cast<double>(counts.steps)), model);
  metrics.add("llamacpp:spec_decode_num_drafts_total", "Drafts that were checked.", counts.drafts, model);
  metrics.add("llamacpp:spec_decode_num_draft_tokens_total", "Tokens in those drafts.", counts.drafted_tokens, model);
  metrics.add("llamacpp:spec_decode_num_accepted_tokens_total", "Drafted tokens that were right.",
              std::reduce(accepted.begin(), accepted.end()), model);
  for (size_t position = 0; position < accepted.size(); ++position) {
    metrics.add("llamacpp:spec_decode_num_accepted_tokens_per_pos_total",
                "Drafted tokens that were right, by their position in the draft.", accepted[position],
                with_label(model, "position", std::to_string(position)));
  }
}

void add_engine_metrics(Exposition& metrics, const EngineStatus& status, const std::string& model) {
  const auto add = [&](std::string_view name, std::string_view help, auto value) {
    metrics.add(name, help, value, model);
  };
  add("llamacpp:prompt_tokens_total", "Prompt tokens that were computed.", status.computed_tokens);
  add("llamacpp:prompt_tokens_cached_total", "Prompt tokens that came from the cache.", status.cached_tokens);
  add("llamacpp:prompt_seconds_total", "Time from arrival to the first token, over all requests.",
      status.prompt_seconds);
  add("llamacpp:prompt_tokens_seconds", "A request's mean prompt speed.",
      ratio(status.computed_tokens, status.prompt_seconds));
  add("llamacpp:tokens_predicted_total", "Tokens that were generated.", status.generated_tokens);
  add("llamacpp:tokens_predicted_seconds_total", "Time spent generating, over all requests.",
      status.generation_seconds);
  add("llamacpp:predicted_tokens_seconds", "A request's mean generation speed.",
      ratio(status.generated_tokens, status.generation_seconds));
  add("llamacpp:requests_processing", "Requests that run.", status.load.running);
  add("llamacpp:requests_deferred", "Requests that wait.", status.load.waiting);
  add("llamacpp:n_tokens_max", "The longest prompt and reply so far.", status.longest_sequence);
  add_step_metrics(metrics, status.step_counts, model);
  add("samovar:cached_tokens_total", "Prompt tokens that came from the cache.", status.cached_tokens);
  add("samovar:pre_encoded_tokens_total", "Tokens that were computed ahead of a next turn.", status.pre_encoded_tokens);
  add("samovar:pictures_encoded_total", "Pictures that went through the vision tower, since no cache had them.",
      status.encoded_pictures);
  add("samovar:pre_encodings_pending", "Next turns that are still to be pre-encoded.", status.pending_pre_encodings);
  add("samovar:preemptions_total", "Times that a request went back to waiting for lack of pages.",
      status.load.preemptions);
  add("samovar:cache_pages", "Pages of 64 tokens in the pool.", status.load.pages);
  add("samovar:cache_pages_busy", "Pages that requests hold.", status.load.busy_pages);
  add("samovar:cache_pages_idle", "Pages that are kept for reuse.", status.load.idle_pages);
  add("samovar:device_failed",
      "1 if the engine has stopped, as when its GPU fails. The next request loads the model anew.",
      status.load.has_broken_down ? 1 : 0);
  add("samovar:disk_backlog", "Requests of which something has yet to join the disk's queue.",
      status.load.pending_disk_sequences);
  for (const auto& [tier, tokens] :
       {std::pair("memory", status.cached_tokens - status.restored_tokens), {"disk", status.restored_tokens}}) {
    metrics.add("samovar:cache_hit_tokens_total", "Prompt tokens that came from each tier of the cache.", tokens,
                with_label(model, "tier", tier));
  }
}

void add_offload_metrics(Exposition& metrics, const MemoryPlan& memory, const std::string& model) {
  const Offload& offload = memory.offload;
  metrics.add("samovar:gpu_layers", "Layers on GPUs. The output matrix counts as one.", offload.layers, model);
  metrics.add("samovar:cpu_layers", "Layers on the CPU.", offload.layer_count - offload.layers, model);
  metrics.add("samovar:cpu_moe_layers", "Layers on GPUs whose experts are on the CPU.", offload.cpu_expert_layers,
              model);
  for (const GpuLayers& part : offload.gpus)
    metrics.add("samovar:device_layers", "Layers on each GPU.", part.count,
                with_label(model, "device", part.gpu.name()));
  metrics.add("samovar:draft_gpu_layers", "The draft model's layers on GPUs.", memory.draft_offload.layers, model);
}

void add_disk_metrics(Exposition& metrics, const disk::StoreStatus& status) {
  metrics.add("samovar:disk_bytes", "The size of the disk cache.", status.stored_bytes);
  metrics.add("samovar:disk_queue_bytes", "Entries that wait for the disk.", status.queued_bytes);
  metrics.add("samovar:disk_writes_total", "Entries that were written.", status.counts.written.entries);
  metrics.add("samovar:disk_written_bytes_total", "Their size.", status.counts.written.bytes);
  metrics.add("samovar:disk_dropped_writes_total", "Entries that the disk did not take.", status.counts.dropped);
  metrics.add("samovar:disk_evictions_total", "Entries that were removed for the cache's size or their age.",
              status.counts.evicted);
  metrics.add("samovar:disk_discards_total", "Entries that were found damaged.", status.counts.discarded);
}

}  // namespace

std::string write_metrics(ModelPool& pool, const Storage& storage, MemoryBudget::Status memory,
                          std::optional<size_t> only_model) {
  Exposition metrics;
  size_t waiting = 0;
  for (size_t index = 0; index < pool.size(); ++index) {
    if (only_model && index != only_model) continue;
    const ModelPool::ModelState model = pool.inspect(index);
    waiting += model.waiting;
    if (!model.lease) continue;
    const std::string label = pool.size() > 1 ? label_of("model", model.name) : "";
    add_engine_metrics(metrics, Service::of(model.lease).engine().status(), label);
    add_offload_metrics(metrics, model.lease->model().memory(), label);
  }
  metrics.add("samovar:requests_awaiting_model", "Requests that wait for their model to be loaded.", waiting);
  metrics.add("samovar:requests_awaiting_memory", "Requests that wait for memory.", memory.waiting_requests);
  metrics.add("samovar:request_memory_bytes", "Memory that requests have reserved.", memory.held_bytes);
  if (const auto status = storage.cache_status()) add_disk_metrics(metrics, *status);
  metrics.add("process_resident_memory_bytes", "Resident memory.", resident_memory());
  return metrics.text();
}

}  // namespace samovar
