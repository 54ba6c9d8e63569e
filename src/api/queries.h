// The routes that generate nothing. They are llama-server's.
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

// A tenant's own jobs, and as many idle slots as it could still fill.
Json list_slots(const ServedModel& model, std::span<const JobStatus> jobs);

// In Prometheus's text format. With a place, they leave out the other models.
std::string write_metrics(ModelPool& pool, const Storage& storage, MemoryBudget::Status memory,
                          std::optional<size_t> only_place);

// llama-server's generation_settings.
Json settings_of(const GenerationRequest& request);

}  // namespace samovar
