// A recursive destructor for Json that never allocates. text/json.h explains why nlohmann's is replaced.
#include "text/json.h"

template <>
void nlohmann::ordered_json::json_value::destroy(value_t t) {
  if (t == value_t::object) delete object;
  if (t == value_t::array) delete array;
  if (t == value_t::string) delete string;
  if (t == value_t::binary) delete binary;
}
