// samovar_request(): the server's dialects without HTTP. A JSON request goes in, and JSON events come out.
#pragma once

#include <string_view>

#include "library/handles.h"

namespace samovar::library {

void answer_json(samovar_model& model, std::string_view route, std::string_view json,
                 const samovar_request_options& options);

}  // namespace samovar::library
