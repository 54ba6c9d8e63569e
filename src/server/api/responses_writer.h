// The replies of OpenAI's /v1/responses.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "server/api/dialects.h"

namespace samovar::server {

// What the client calls a tool that the model knows as a plain function.
struct ClientTool {
  std::string name;
  std::string group;  // its namespace, if it has one
  bool is_custom;     // it takes free text, which the model gives as the argument "input"
};

using ClientTools = std::map<std::string, ClientTool>;  // by the name that the model sees

std::unique_ptr<ReplyWriter> make_responses_writer(const Fields& request, const ServedModel& model, ClientTools tools);

}  // namespace samovar::server
