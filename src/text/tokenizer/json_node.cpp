#include "text/tokenizer/json_node.h"

#include <simdjson.h>

#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "base/text_file.h"

namespace samovar {
namespace {

namespace dom = simdjson::dom;

constexpr size_t kDeepestJson = 64;
constexpr size_t kLongestList = size_t{1} << 18;

struct Document {
  std::string file;
  dom::document tree;
};

}  // namespace

struct JsonNode::Impl {
  std::shared_ptr<const Document> document;
  std::string path;
  std::optional<dom::element> element;
};

JsonNode::JsonNode(Impl impl) : impl_(std::make_shared<Impl>(std::move(impl))) {}

JsonNode JsonNode::parse(const std::filesystem::path& file) {
  const auto document = std::make_shared<Document>();
  document->file = file.string();
  const std::string json = read_text_file(file);
  dom::parser parser;
  dom::element root;
  simdjson::error_code code = parser.allocate(json.size(), kDeepestJson);
  if (code == simdjson::SUCCESS) code = parser.parse_into_document(document->tree, json).get(root);
  if (code != simdjson::SUCCESS) {
    fail("{} is not valid JSON ({}). Repair it or download it again.", file.string(), simdjson::error_message(code));
  }
  if (!root.is_object()) fail("{} should hold a JSON object. Repair it or download it again.", file.string());
  return JsonNode({document, "", root});
}

template <class T>
T JsonNode::as(std::string_view expected) const {
  T value{};
  if (!impl_->element || impl_->element->get(value) != simdjson::SUCCESS) should_be(expected);
  return value;
}

JsonNode::operator bool() const { return impl_->element && !impl_->element->is_null(); }

JsonNode JsonNode::operator[](std::string_view key) const {
  Impl field{impl_->document, fmt::format("{}{}{:.80}", impl_->path, impl_->path.empty() ? "" : ".", key)};
  dom::element element;
  if (as<dom::object>("an object").at_key(key).get(element) == simdjson::SUCCESS) field.element = element;
  return JsonNode(std::move(field));
}

std::string_view JsonNode::text() const { return as<std::string_view>("a text"); }
int64_t JsonNode::integer() const { return as<int64_t>("a whole number"); }
double JsonNode::real() const { return as<double>("a number"); }
bool JsonNode::flag_or(bool otherwise) const { return *this ? as<bool>("true or false") : otherwise; }

std::vector<JsonNode> JsonNode::items() const {
  std::vector<JsonNode> items;
  if (!*this) return items;
  const auto list = as<dom::array>("a list");
  if (list.size() > kLongestList) should_be(fmt::format("a list of at most {} items", kLongestList));
  for (const dom::element item : list) {
    items.push_back(JsonNode({impl_->document, fmt::format("{}[{}]", impl_->path, items.size()), item}));
  }
  return items;
}

void JsonNode::for_each_integer_field(const std::function<void(std::string_view, int64_t)>& visit) const {
  for (const auto field : as<dom::object>("an object")) {
    int64_t number = 0;
    if (field.value.get(number) != simdjson::SUCCESS) should_be("an object of whole numbers");
    visit(field.key, number);
  }
}

void JsonNode::for_each_scored_text(const std::function<void(std::string_view, double)>& visit) const {
  for (const dom::element item : as<dom::array>("a list")) {
    dom::array pair;
    std::string_view text;
    double score = 0;
    if (item.get(pair) != simdjson::SUCCESS || pair.size() != 2 || pair.at(0).get(text) != simdjson::SUCCESS ||
        pair.at(1).get(score) != simdjson::SUCCESS) {
      should_be("a list of pairs of a text and a score");
    }
    visit(text, score);
  }
}

void JsonNode::for_each_text_or_pair(const std::function<void(std::string_view)>& visit_text,
                                     const std::function<void(std::string_view, std::string_view)>& visit_pair) const {
  for (const dom::element item : as<dom::array>("a list")) {
    std::string_view first;
    std::string_view second;
    dom::array pair;
    if (item.get(first) == simdjson::SUCCESS) {
      visit_text(first);
    } else if (item.get(pair) == simdjson::SUCCESS && pair.size() == 2 && pair.at(0).get(first) == simdjson::SUCCESS &&
               pair.at(1).get(second) == simdjson::SUCCESS) {
      visit_pair(first, second);
    } else {
      should_be("a list of texts, or of pairs of texts");
    }
  }
}

void JsonNode::should_be(std::string_view expected) const {
  fail("{}: {} should be {}. Repair the file or download it again.", impl_->document->file,
       escape_controls(impl_->path), expected);
}

void JsonNode::unsupported(std::string_view what) const {
  fail("{}: {} is {}, which samovar does not support. Use another model.", impl_->document->file,
       escape_controls(impl_->path), escape_controls(what));
}

}  // namespace samovar
