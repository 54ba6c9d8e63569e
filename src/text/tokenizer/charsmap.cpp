#include "text/tokenizer/charsmap.h"

#include <cstring>

namespace samovar {
namespace {

constexpr size_t kUnitBytes = sizeof(uint32_t);
constexpr size_t kLongestRule = 64;  // far beyond any published rule; stops the walk if a damaged trie has a cycle

uint32_t u32_at(std::string_view bytes, size_t offset) {
  uint32_t number = 0;
  std::memcpy(&number, &bytes[offset], sizeof number);
  return number;
}

}  // namespace

// One element of the double array: a trie node or a value. The node at index i has its child for byte b at index i ^
// offset ^ b. If a rule ends at the node, the unit at i ^ offset is a value: the byte offset of the rule's replacement.
struct Charsmap::Unit {
  uint32_t bits;

  bool is_value() const { return (bits >> 31) != 0; }
  size_t value() const { return bits & 0x7FFFFFFF; }

  bool is_node_for(unsigned char byte) const { return !is_value() && byte != 0 && (bits & 0xFF) == byte; }
  bool ends_rule() const { return !is_value() && (bits & 0x100) != 0; }
  size_t offset() const { return size_t{bits >> 10} << ((bits & 0x200) != 0 ? 8 : 0); }
};

std::optional<Charsmap> Charsmap::parse(std::string bytes) {
  if (bytes.size() <= kUnitBytes || bytes.back() != '\0') return std::nullopt;
  const size_t trie_bytes = u32_at(bytes, 0);
  if (trie_bytes == 0 || trie_bytes % kUnitBytes != 0 || kUnitBytes + trie_bytes >= bytes.size()) return std::nullopt;
  Charsmap map(std::move(bytes));
  for (size_t index = 0; index < map.unit_count(); ++index) {
    if (!map.unit(index).ends_rule()) continue;
    const size_t leaf = index ^ map.unit(index).offset();
    if (leaf >= map.unit_count() || map.unit(leaf).value() >= map.replacements().size()) return std::nullopt;
  }
  return map;
}

size_t Charsmap::unit_count() const { return u32_at(bytes_, 0) / kUnitBytes; }

Charsmap::Unit Charsmap::unit(size_t index) const { return {u32_at(bytes_, kUnitBytes * (1 + index))}; }

std::string_view Charsmap::replacements() const {
  return std::string_view(bytes_).substr(kUnitBytes * (1 + unit_count()));
}

std::optional<Charsmap::Rule> Charsmap::find_rule(std::string_view text, bool stops_at_first) const {
  std::optional<Rule> rule;
  size_t children = unit(0).offset();
  for (size_t size = 1; size <= text.size() && size <= kLongestRule; ++size) {
    const auto byte = static_cast<unsigned char>(text[size - 1]);
    const size_t node = children ^ byte;
    if (node >= unit_count() || !unit(node).is_node_for(byte)) break;
    children = node ^ unit(node).offset();
    if (!unit(node).ends_rule()) continue;
    const std::string_view rest = replacements().substr(unit(children).value());
    rule = {size, rest.substr(0, rest.find('\0'))};
    if (stops_at_first) break;
  }
  return rule;
}

}  // namespace samovar
