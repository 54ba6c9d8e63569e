// Validates a JSON schema itself, to tell a malformed schema from one that only asks for more than a grammar can
// enforce.
#pragma once

#include "text/json.h"

namespace samovar {

// Which keywords to check. An unknown type is always an error, because it leaves nothing to generate. Other malformed
// keywords can be loosened, and older drafts and schema generators do write them: `"required": true` on a member, or
// `"properties": []`.
enum class SchemaCheck { types, all_keywords };

// Throws, with a JSON pointer to the place, if a keyword has a value that JSON Schema does not allow. Unknown keywords
// are annotations. A null value is accepted, because some clients write null for a keyword that is not set.
void check_schema(const Json& schema, SchemaCheck extent);

}  // namespace samovar
