// The responses of llama-server's routes that generate nothing: /tokenize, /detokenize, /props, /slots and /metrics.
#pragma once

#include <string>

#include "api/fields.h"
#include "api/lazy_json.h"
#include "runtime/pool/model_pool.h"
#include "service/memory_budget.h"
#include "service/service.h"

namespace samovar {

LazyDocument tokenize(const Fields& body, const ServedModel& model);
LazyDocument detokenize(const Fields& body, const ServedModel& model);

// What /props says of the model, and of the program.
Json describe_properties(const ServedModel& served);
Json describe_build();

// The body of /slots: one slot for each of the tenant's jobs, and idle slots up to the model's number of parallel ones.
Json list_slots(const ServedModel& model, std::span<const JobStatus> jobs);

// The body of /metrics, in Prometheus's text format. `only_model`, an index in the pool, leaves out the other models.
std::string write_metrics(ModelPool& pool, const Storage& storage, MemoryBudget::Status memory,
                          std::optional<size_t> only_model);

// llama-server's generation_settings.
Json settings_of(const GenerationRequest& request);

}  // namespace samovar
