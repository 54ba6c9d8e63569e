// The fields that clients send and that no parser acts on: harmless ones, which are ignored, and unsupported ones,
// which are refused. docs/request-fields.md has the same two lists.
#pragma once

#include <string_view>

#include "api/fields.h"

namespace samovar {

// Whether the reply is correct without this field. `path` has no indices, as in "messages[].content[].cache_control".
bool is_harmless_field(std::string_view path);

// Throws if a generation request asks for a feature that samovar lacks. The value that disables a feature is accepted.
void refuse_unsupported_fields(const Fields& body);

}  // namespace samovar
