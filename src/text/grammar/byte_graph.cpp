#include "text/grammar/byte_graph.h"

#include <algorithm>
#include <string_view>

namespace samovar {
namespace {

constexpr size_t kBytesOfNode = 160;  // in edges_ and nodes_, with the allocator's overhead

}  // namespace

ByteGraph::Node ByteGraph::add(const CharacterSet& set, Encoding encoding) {
  const CharacterSet characters = set.without({{0xD800, 0xDFFF}});
  if (encoding == Encoding::utf8) return add_utf8(characters);
  return merge(add_utf8(characters.without({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}})), add_escapes(characters));
}

// Overlong forms are excluded: each code point has only its shortest encoding.
ByteGraph::Node ByteGraph::add_utf8(const CharacterSet& set) {
  constexpr Digit kTail{6, 0x80};
  Node node = encode(set, 0, std::array{Digit{7, 0}});
  node = merge(node, encode(set.without({{0, 0x7F}}), 0, std::array{Digit{5, 0xC0}, kTail}));
  node = merge(node, encode(set.without({{0, 0x7FF}}), 0, std::array{Digit{4, 0xE0}, kTail, kTail}));
  return merge(node, encode(set.without({{0, 0xFFFF}}), 0, std::array{Digit{3, 0xF0}, kTail, kTail, kTail}));
}

ByteGraph::Node ByteGraph::add_escapes(const CharacterSet& set) {
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
  constexpr Digit kBackslash{0, '\\'};
  constexpr Digit kU{0, 'u'};
  constexpr Digit kHex{4, 0, true};
  constexpr Digit kD{0, 0xD, true};
  constexpr std::array kPair{kBackslash, kU, kD, Digit{2, 0x8, true}, kHex, kHex,
                             kBackslash, kU, kD, Digit{2, 0xC, true}, kHex, kHex};
  Node node = merge(encode(set, 0, std::array{kBackslash, kU, kHex, kHex, kHex, kHex}), encode(set, 0x10000, kPair));
  for (size_t i = 0; i < kLetters.size(); ++i) {
    node = merge(node, encode(set, kMeanings[i], std::array{kBackslash, Digit{0, static_cast<uint8_t>(kLetters[i])}}));
  }
  return node;
}

// Returns the node for the set's characters in the form of `digits`, which encode the code point minus `first_code`.
ByteGraph::Node ByteGraph::encode(const CharacterSet& set, char32_t first_code, std::span<const Digit> digits) {
  char32_t code_count = 1;
  for (const Digit& digit : digits) code_count <<= digit.bits;
  const CharacterSet::Range codes{first_code, first_code + code_count - 1};
  if (!set.has_any(codes)) return kDead;
  if (digits.empty()) return kEnd;

  const auto [bits, offset, is_hexadecimal] = digits.front();
  const bool has_all_codes = set.has_all(codes);
  Table table{};
  Node next = kDead;
  for (char32_t value = 0; value < 1U << bits; ++value) {
    if (value == 0 || !has_all_codes) next = encode(set, first_code + value * (code_count >> bits), digits.subspan(1));
    if (is_hexadecimal) {
      table[static_cast<uint8_t>("0123456789abcdef"[offset + value])] = next;
      table[static_cast<uint8_t>("0123456789ABCDEF"[offset + value])] = next;
    } else {
      table[offset + value] = next;
    }
  }
  return intern(table);
}

// The union of two graphs. No encoding is a prefix of another, so one side never ends where the other continues.
ByteGraph::Node ByteGraph::merge(Node left, Node right) {
  if (left == kDead) return right;
  if (right == kDead || left == right) return left;
  const auto table_of = [&](Node node) {
    Table table{};
    for (const Edge& edge : edges(node)) std::fill(table.begin() + edge.first, table.begin() + edge.last + 1, edge.to);
    return table;
  };
  Table table = table_of(left);
  const Table other = table_of(right);
  for (size_t byte = 0; byte < table.size(); ++byte) {
    if (other[byte] != kDead) table[byte] = merge(table[byte], other[byte]);
  }
  return intern(table);
}

ByteGraph::Node ByteGraph::intern(const Table& table) {
  std::vector<Edge> edges;
  for (size_t byte = 0; byte < table.size(); ++byte) {
    if (table[byte] == kDead) continue;
    if (byte == 0 || table[byte] != table[byte - 1]) edges.push_back({static_cast<uint8_t>(byte), 0, table[byte]});
    edges.back().last = static_cast<uint8_t>(byte);
  }
  const auto [entry, is_new] = nodes_.try_emplace(edges, edges_.size());
  if (is_new) {
    bytes_ += kBytesOfNode + 2 * edges.size() * sizeof(Edge);
    edges_.push_back(entry->first);
  }
  return entry->second;
}

}  // namespace samovar
