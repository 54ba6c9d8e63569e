// Changes a shader's SPIR-V code as a faulty driver might. Each fault is in one function, and only in the shaders that
// have certain names, which SPIR-V keeps. test_self_check.py has the faults' numbers.
#pragma once

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace planted {

enum Opcode : uint32_t {
  kName = 5,
  kCapability = 17,
  kConstant = 43,
  kFunction = 54,
  kFunctionEnd = 56,
  kCopyObject = 83,
  kFNegate = 127,
  kIAdd = 128,
  kISub = 130,
  kFMul = 133,
  kBitwiseOr = 197,
  kBitwiseXor = 198,
  kReturnValue = 254,
};

constexpr uint32_t kCooperativeMatrices = 6022;  // a capability

class Shader {
 public:
  explicit Shader(std::vector<uint32_t>& code) : code_(code) {}

  // The name of a function ends with its opening bracket.
  bool has(std::string_view name) const { return id_of(name) != 0; }

  bool has_tiles() const {
    return find(kCapability, [&](size_t at) { return code_[at + 1] == kCooperativeMatrices; }) < code_.size();
  }

  // The two instructions must have the same operands.
  void replace(std::string_view function, Opcode from, Opcode to) {
    for (size_t at = start_of(function); at < code_.size() && opcode(at) != kFunctionEnd; at = next(at)) {
      if (opcode(at) == from) code_[at] += to - from;
    }
  }

  // Makes a function's float result larger by one or two units in the last place.
  void spoil_last_bits(std::string_view function) {
    const size_t start = start_of(function);
    if (start == code_.size()) return;
    const uint32_t type = code_[start + 1];
    const uint32_t factor = code_[kIdBound]++;
    const uint32_t product = code_[kIdBound]++;
    const size_t end = find(kReturnValue, [&](size_t at) { return at > start; });
    const uint32_t result = std::exchange(code_[end + 1], product);
    insert(end, {5 << 16 | kFMul, type, product, result, factor});
    insert(find(kFunction, [](size_t) { return true; }),
           {4 << 16 | kConstant, type, factor, std::bit_cast<uint32_t>(1.F) + 1});
  }

 private:
  static constexpr size_t kIdBound = 3;
  static constexpr size_t kHeaderWords = 5;

  uint32_t opcode(size_t at) const { return code_[at] & 0xFFFF; }
  size_t next(size_t at) const { return at + (code_[at] >> 16); }

  template <class Predicate>
  size_t find(Opcode wanted, Predicate holds) const {
    size_t at = kHeaderWords;
    while (at < code_.size() && !(opcode(at) == wanted && holds(at))) at = next(at);
    return at;
  }

  uint32_t id_of(std::string_view name) const {
    const size_t found = find(kName, [&](size_t at) {
      return std::string_view(reinterpret_cast<const char*>(&code_[at + 2])).starts_with(name);
    });
    return found < code_.size() ? code_[found + 1] : 0;
  }

  size_t start_of(std::string_view function) const {
    return find(kFunction, [&, id = id_of(function)](size_t at) { return code_[at + 2] == id; });
  }

  void insert(size_t at, std::initializer_list<uint32_t> words) {
    code_.insert(code_.begin() + static_cast<std::ptrdiff_t>(at), words);
  }

  std::vector<uint32_t>& code_;
};

enum class Fault : uint64_t { dequantization = 1, gemm, rope, mask, top_logits, float_tiles, integer_tiles, crash };

inline void plant(Fault fault, Shader shader) {
  const bool is_gemm = shader.has("multiply_from(");
  const bool is_attention = shader.has("QueryTiles");
  switch (fault) {
    case Fault::dequantization:  // the GEMV takes all codes as negative
      if (shader.has("Choices")) shader.replace("centred(", kBitwiseXor, kBitwiseOr);
      return;
    case Fault::gemm:
      if (is_gemm) shader.spoil_last_bits("add_unit(");
      return;
    case Fault::rope:  // the KV write loses the sine's sign
      if (shader.has("PageTables")) shader.replace("apply_rope(", kFNegate, kCopyObject);
      return;
    case Fault::mask:  // a token in an odd slot does not see itself
      if (is_attention) shader.replace("visible_end(", kIAdd, kBitwiseOr);
      return;
    case Fault::top_logits:  // negative logits are ranked by their magnitude
      return shader.replace("rank_of(", kISub, kIAdd);
    case Fault::float_tiles:
      if (is_attention && shader.has_tiles()) shader.replace("visible_end(", kIAdd, kBitwiseOr);
      return;
    case Fault::integer_tiles:
      if (is_gemm && shader.has_tiles()) shader.spoil_last_bits("add_term(");
      return;
    case Fault::crash:  // without a core dump
      if (shader.has("rank_of(")) std::raise(SIGKILL);
      return;
  }
}

}  // namespace planted

inline void plant_fault(uint64_t number, std::vector<uint32_t>& code) {
  planted::plant(static_cast<planted::Fault>(number), planted::Shader(code));
}
