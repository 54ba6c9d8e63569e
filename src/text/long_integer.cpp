#include "text/long_integer.h"

namespace samovar {

std::optional<Json> long_integer_from(std::string_view number) {
  if (number.find_first_not_of("-0123456789") != std::string_view::npos) return std::nullopt;
  return std::make_optional<Json>(Json::binary({number.begin(), number.end()}));
}

std::string digits_of(const Json& long_integer) {
  const Json::binary_t& digits = long_integer.get_binary();
  return {digits.begin(), digits.end()};
}

Json with_rounded_integers(Json json) {
  if (is_long_integer(json)) return Json::parse(digits_of(json));
  if (json.is_structured()) {
    for (Json& item : json) item = with_rounded_integers(std::move(item));
  }
  return json;
}

}  // namespace samovar
