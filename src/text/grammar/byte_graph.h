// Compiles a character set to a small acyclic DFA over bytes, which accepts every encoding of one character of the set.
// However many ranges the set has, the recognizer then needs a single Earley item for it. Equal nodes are shared among
// all sets.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "text/grammar/character_set.h"

namespace samovar {

// json_string is UTF-8 in which some characters must be escaped, and any character may be.
enum class Encoding : uint8_t { utf8, json_string };

class ByteGraph {
 public:
  using Node = uint32_t;
  static constexpr Node kDead = 0;
  static constexpr Node kEnd = 1;  // the character is complete

  struct Edge {
    uint8_t first;
    uint8_t last;
    Node to;
    auto operator<=>(const Edge&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
  };

  // Returns the start node for the set. Surrogates are not characters, and are left out.
  Node add(const CharacterSet& set, Encoding encoding);

  std::span<const Edge> edges(Node node) const { return edges_[node]; }
  size_t bytes() const { return bytes_; }  // memory held

 private:
  // One byte of an encoding: `offset` plus the next `bits` bits of the code point, written as a hexadecimal digit if
  // `is_hexadecimal`. With 0 bits it is a fixed byte.
  struct Digit {
    uint8_t bits;
    uint8_t offset;
    bool is_hexadecimal = false;
  };

  using Table = std::array<Node, 256>;  // the node after each byte

  Node add_utf8(const CharacterSet& set);
  Node add_escapes(const CharacterSet& set);
  Node encode(const CharacterSet& set, char32_t first_code, std::span<const Digit> digits);
  Node merge(Node left, Node right);
  Node intern(const Table& table);

  std::vector<std::vector<Edge>> edges_{{}, {}};
  std::map<std::vector<Edge>, Node> nodes_;
  size_t bytes_ = 0;
};

}  // namespace samovar
