// The ways to write one character of a set, as a deterministic graph over bytes. However many ranges the set has, the
// recognizer then needs a single item for it. Equal nodes are shared among all sets.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "text/grammar/character_set.h"

namespace samovar {

// A JSON string has UTF-8 too, but escapes some characters and may escape any.
enum class Encoding : uint8_t { utf8, json_string };

class ByteGraph {
 public:
  using Node = uint32_t;
  static constexpr Node kNowhere = 0;
  static constexpr Node kEnd = 1;  // of a character

  struct Edge {
    uint8_t first;
    uint8_t last;
    Node to;
    auto operator<=>(const Edge&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
  };

  // Returns the node where the characters begin. Surrogates are not characters.
  Node add(const CharacterSet& set, Encoding encoding);

  std::span<const Edge> edges(Node node) const { return edges_[node]; }
  size_t bytes() const { return bytes_; }  // of memory that it holds

 private:
  // A byte that holds some bits of a character's code, added to `offset`. With no bits it is a fixed byte.
  struct Digit {
    uint8_t bits;
    uint8_t offset;
    bool is_hexadecimal = false;
  };

  using Table = std::array<Node, 256>;  // the node after each byte

  Node add_utf8(const CharacterSet& set);
  Node add_escapes(const CharacterSet& set);
  Node spell(const CharacterSet& set, char32_t first_code, std::span<const Digit> digits);
  Node either(Node left, Node right);
  Node intern(const Table& table);

  std::vector<std::vector<Edge>> edges_{{}, {}};
  std::map<std::vector<Edge>, Node> nodes_;
  size_t bytes_ = 0;
};

}  // namespace samovar
