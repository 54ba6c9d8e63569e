// The fields that clients send and that no reader acts on. docs/api.md has the same two lists.
#pragma once

#include <string_view>

#include "api/fields.h"

namespace samovar {

// Whether the reply is right without this field. `path` is as in "messages[].content[].cache_control".
bool is_harmless_field(std::string_view path);

// Throws for a field of a generating route that would change the reply in a way that samovar lacks, unless its value
// turns it off.
void refuse_unsupported_fields(const Fields& body);

}  // namespace samovar
