// The routes that generate nothing. They are llama-server's.
#pragma once

#include <string>

#include "server/api/fields.h"
#include "server/api/lazy_json.h"
#include "server/server_options.h"
#include "server/service/caller.h"
#include "server/service/memory_budget.h"
#include "server/service/model_pool.h"

namespace samovar::server {

LazyDocument tokenize(const Fields& request, const ServedModel& model);
LazyDocument detokenize(const Fields& request, const ServedModel& model);

// The two parts of /props.
Json describe_properties(const ServedModel& served);
Json describe_server(const ServerOptions& options);

// A tenant's own jobs, and as many idle slots as it could still fill.
Json list_slots(const ServedModel& model, std::span<const JobStatus> jobs);

// In Prometheus's text format. With a place, they leave out the other models.
std::string write_metrics(ModelPool& pool, const Storage& storage, MemoryBudget::Status memory,
                          std::optional<size_t> only_place);

// llama-server's generation_settings.
Json settings_of(const Order& order);

}  // namespace samovar::server
