// The routes that generate nothing. They are llama-server's, apart from the list of models and the token counts.
#pragma once

#include <string>

#include "server/api/fields.h"
#include "server/service/engine_thread.h"
#include "server/service/served_model.h"

namespace samovar::server {

Json tokenize(const Fields& request, const ServedModel& model);
Json detokenize(const Fields& request, const ServedModel& model);
Json apply_template(const Fields& request, const ServedModel& model);
Json count_message_tokens(const Fields& request, const ServedModel& model);

Json describe_model(const ServedModel& served);
Json list_models(const ServedModel& model);
Json describe_properties(const ServedModel& served);

// The tenant's own requests, and as many idle slots as it could still fill.
Json list_slots(const ServedModel& model, const EngineThread& engine, TenantId tenant);

// In Prometheus's text format.
std::string write_metrics(const EngineStatus& status);

Json settings_of(const Request& request, const std::vector<std::string>& stop_texts);

}  // namespace samovar::server
