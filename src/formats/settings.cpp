#include "formats/settings.h"

#include <simdjson.h>

#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/sizes.h"
#include "base/text_file.h"

namespace samovar {
namespace {

constexpr size_t kDeepestJson = 64;
constexpr size_t kKeyGrowth = 16;  // flattened keys may total this many times the JSON's size

template <class List, class Element>
std::optional<List> as_list(simdjson::dom::array array) {
  List list;
  for (const simdjson::dom::element item : array) {
    Element element{};
    if (item.get(element) != simdjson::SUCCESS) return std::nullopt;
    list.emplace_back(element);
  }
  return list;
}

// Turns nested JSON into dotted keys. Every value repeats its parents' keys, so the keys' total size is limited.
class Flattener {
 public:
  Flattener(Settings& settings, size_t json_size) : settings_(settings), key_room_(kMiB + kKeyGrowth * json_size) {}

  void add(const std::string& key, simdjson::dom::element element) {
    if (key.size() > key_room_) {
      fail("{} has too many values under very long keys. Repair it or download it again.", settings_.source());
    }
    key_room_ -= key.size();
    if (element.is_object()) {
      const std::string prefix = key.empty() ? key : key + '.';
      for (const auto field : simdjson::dom::object(element)) add(prefix + std::string(field.key), field.value);
    } else if (element.is_array()) {
      add_array(key, simdjson::dom::array(element));
    } else if (element.is_bool()) {
      settings_.set(key, static_cast<bool>(element));
    } else if (element.is_int64()) {
      settings_.set(key, static_cast<int64_t>(element));
    } else if (element.is_number()) {
      settings_.set(key, static_cast<double>(element));
    } else if (element.is_string()) {
      settings_.set(key, std::string(static_cast<std::string_view>(element)));
    }
  }

 private:
  void add_array(const std::string& key, simdjson::dom::array array) {
    if (auto integers = as_list<Settings::Integers, int64_t>(array)) return settings_.set(key, std::move(*integers));
    if (auto reals = as_list<Settings::Reals, double>(array)) return settings_.set(key, std::move(*reals));
    if (auto texts = as_list<Settings::Texts, std::string_view>(array)) return settings_.set(key, std::move(*texts));
    size_t index = 0;
    for (const simdjson::dom::element item : array) add(fmt::format("{}.{}", key, index++), item);
  }

  Settings& settings_;
  size_t key_room_;  // in bytes
};

// Python writes numbers that simdjson refuses: Infinity, NaN, and integers beyond 64 bits, such as the 10^30 in most
// tokenizer_config.json files.
std::string strict_word(std::string_view word) {
  constexpr size_t kDigitsThatMayOverflow = 19;
  if (word == "Infinity") return fmt::format("{}", std::numeric_limits<double>::max());
  if (word == "NaN") return R"("NaN")";  // an error only where it is read as a number
  const bool long_integer = word.size() >= kDigitsThatMayOverflow && word.find_first_not_of("0123456789") == word.npos;
  return std::string(word) + (long_integer ? ".0" : "");
}

std::string strict_json(std::string_view json) {
  std::string result;
  result.reserve(json.size());
  bool quoted = false;
  for (size_t at = 0; at < json.size();) {
    const char first = json[at];
    const bool word = !quoted && ((first >= '0' && first <= '9') || first == 'I' || first == 'N');
    const size_t end = word ? json.find_first_of(",]} \t\r\n", at) : at + (quoted && first == '\\' ? 2 : 1);
    const std::string_view piece = json.substr(at, end - at);
    result += word ? strict_word(piece) : piece;
    if (first == '"') quoted = !quoted;
    at += piece.size();
  }
  return result;
}

}  // namespace

Settings Settings::from_json(std::string source, std::string_view json) {
  Settings settings(std::move(source));
  const simdjson::padded_string padded(strict_json(without_byte_order_mark(json)));
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  simdjson::error_code code = parser.allocate(padded.size(), kDeepestJson);
  if (code == simdjson::SUCCESS) code = parser.parse(padded).get(root);
  if (code != simdjson::SUCCESS) {
    fail("{} is not valid JSON ({}). Repair it or download it again.", settings.source(),
         simdjson::error_message(code));
  }
  if (!root.is_object()) fail("{} should hold a JSON object. Repair it or download it again.", settings.source());
  Flattener(settings, json.size()).add("", root);
  return settings;
}

template <class T>
const T* Settings::find(std::string_view key, std::string_view expected) const {
  const auto entry = values_.find(key);
  if (entry == values_.end()) return nullptr;
  if (const T* value = std::get_if<T>(&entry->second)) return value;
  // An empty list is stored as Integers, but is valid for any list type.
  static const T kEmpty{};
  const auto* integers = std::get_if<Integers>(&entry->second);
  constexpr bool kIsList = std::is_same_v<T, Reals> || std::is_same_v<T, Texts>;
  if (kIsList && integers != nullptr && integers->empty()) return &kEmpty;
  fail("{}: {} should be {}. Repair the file or download it again.", source_, key, expected);
}

template <class T>
bool Settings::holds(std::string_view key) const {
  const auto entry = values_.find(key);
  return entry != values_.end() && std::holds_alternative<T>(entry->second);
}

std::optional<bool> Settings::flag(std::string_view key) const {
  const auto* value = find<bool>(key, "true or false");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<int64_t> Settings::integer(std::string_view key) const {
  if (holds<double>(key)) {
    const double value = *real(key);
    if (value == std::floor(value) && std::abs(value) < 0x1p53) return static_cast<int64_t>(value);
  }
  const auto* value = find<int64_t>(key, "a whole number");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<double> Settings::real(std::string_view key) const {
  if (holds<int64_t>(key)) return static_cast<double>(*integer(key));
  const auto* value = find<double>(key, "a number");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<std::string> Settings::text(std::string_view key) const {
  const auto* value = find<std::string>(key, "a text");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

const Settings::Integers* Settings::integers(std::string_view key) const {
  return find<Integers>(key, "a list of whole numbers");
}

const Settings::Reals* Settings::reals(std::string_view key) const { return find<Reals>(key, "a list of numbers"); }

const Settings::Texts* Settings::texts(std::string_view key) const { return find<Texts>(key, "a list of texts"); }

Settings::Integers Settings::one_or_more_integers(std::string_view key) const {
  if (holds<int64_t>(key) || holds<double>(key)) return {*integer(key)};
  const Integers* list = integers(key);
  return list != nullptr ? *list : Integers{};
}

void Settings::fail_missing(std::string_view key) const {
  fail("{} lacks the setting {}. It is damaged, or not a complete model; download it again.", source_, key);
}

}  // namespace samovar
