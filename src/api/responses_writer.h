// Writes the replies of OpenAI's /v1/responses, as a stream of typed events or as one response object.
#pragma once

#include <memory>

#include "api/dialects.h"
#include "api/tool_set.h"

namespace samovar {

std::unique_ptr<ReplyWriter> make_responses_writer(const Fields& body, const ServedModel& model,
                                                   const GenerationRequest& request, ClientTools tools);

}  // namespace samovar
