// The replies of OpenAI's /v1/responses.
#pragma once

#include <memory>

#include "api/dialects.h"
#include "api/tool_set.h"

namespace samovar {

std::unique_ptr<ReplyWriter> make_responses_writer(const Fields& body, const ServedModel& model,
                                                   const GenerationRequest& request, ClientTools tools);

}  // namespace samovar
