// A JSON schema as a rule. Every text that the rule allows satisfies the schema, apart from the keywords that it
// reports as loosened. It allows every valid number and string. Members come in the schema's order, and white space
// is limited.
#pragma once

#include "text/grammar/notation.h"
#include "text/grammar/schema.h"

namespace samovar {

RuleId add_json_schema(Grammar& grammar, const Json& schema, Loosened& loosened);

// The same for an object, whatever other types the schema allows.
RuleId add_arguments(Grammar& grammar, const Json& schema, const Notation& notation, Loosened& loosened);

}  // namespace samovar
