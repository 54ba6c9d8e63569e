#include "text/tokenizer/pre_tokenizer_presets.h"

#include <algorithm>

namespace samovar {
namespace {

constexpr std::string_view kDigit = R"(\p{N})";
constexpr std::string_view kDigits = R"(\p{N}+)";
constexpr std::string_view kUpToThreeDigits = R"(\p{N}{1,3})";
constexpr std::string_view kThreeAsciiDigits = "[0-9][0-9][0-9]";
constexpr std::string_view kLineEnd = R"([\r\n])";

constexpr std::string_view kLlama3 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                     R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                                     R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kMiniCpm5 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}+)"
                                       R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kSeedCoder = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1})"
                                        R"(| ?[^\s\p{L}\p{N}\r\n]+|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekken = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                                     R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                                     R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kGpt4o =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kPunctuation = R"([\p{P}$+<=>^`|~]+)";
constexpr std::string_view kBloom = " ?[^(\\s|.,!?\u2026\u3002\uFF0C\u3001\u0964\u06D4\u060C)]+";

constexpr std::string_view kDeepSeekV3 =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
    R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kDeepSeekV3Asian = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
constexpr std::string_view kDeepSeekAsian = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";
constexpr std::string_view kDeepSeekPunctuation = "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+";
constexpr std::string_view kDeepSeekCasedLetters =
    "\\s?[A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF\u0370-\u0373"
    "\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F"
    "\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77"
    "\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D"
    "\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4"
    "\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139"
    "\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D"
    "\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A"
    "\uFF41-\uFF5A\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2"
    "\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943]+";

constexpr auto kPresets = std::to_array<PreTokenizerPreset>({
    {.names = "default", .patterns = {R"([\p{P}$+<=>^|~]+)", kGpt2Pattern, kDigits, kThreeAsciiDigits}},
    {.names = "gpt-2 phi-2 jais gigachat a.x-4.0 mellum exaone4 trillion granite-docling roberta-bpe",
     .patterns = {kGpt2Pattern}},
    {.names = "mpt olmo", .patterns = {kGpt2Pattern}, .nfc = true},
    {.names = "smollm starcoder refact codeshell exaone minerva-7b mellum2", .patterns = {kDigit, kGpt2Pattern}},
    {.names = "command-r", .patterns = {kDigit, kGpt2Pattern}, .nfc = true},
    {.names = "falcon", .patterns = {kPunctuation, kGpt2Pattern}, .byte_level_patterns = {kDigits, kThreeAsciiDigits}},
    // llama.cpp gives "falcon3" Llama 3's pattern, but Falcon 3 splits as Falcon does, with each digit alone.
    {.names = "falcon3",
     .patterns = {kPunctuation, kGpt2Pattern},
     .byte_level_patterns = {kDigit},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = "llama-bpe llama3 llama-v3 falcon-h1 midm-2.0 lfm2",
     .patterns = {kLlama3},
     .ignore_merges = true,
     .adds_bos = true},
    // Llama 3's vocabulary without its BOS, as in SmolLM3. Some of its tokens can be produced only with ignore_merges.
    {.names = "smaug-bpe", .patterns = {kLlama3}, .ignore_merges = true},
    {.names = "dbrx glm4 chatglm-bpe", .patterns = {kLlama3}},
    {.names = "qwen2 deepseek-r1-qwen", .patterns = {kQwen2}, .nfc = true},
    {.names = "stablelm2 megrez kormo f2llmv2 hunyuan solar-open grok-2", .patterns = {kQwen2}},
    {.names = "qwen35", .patterns = {kQwen35}, .nfc = true},
    {.names = "minicpm5", .patterns = {kUpToThreeDigits, kMiniCpm5}, .ignore_merges = true},
    {.names = "seed-coder", .patterns = {kSeedCoder}},
    // llama.cpp gives "pixtral" Llama 3's pattern, but the vocabulary behind that name is Tekken.
    {.names = "tekken pixtral", .patterns = {kTekken}, .ignore_merges = true, .adds_bos = true},
    {.names = "gpt-4o llama4", .patterns = {kGpt4o}, .ignore_merges = true},
    {.names = "kanana2 talkie minimax-m2", .patterns = {kGpt4o}},
    {.names = "deepseek-llm",
     .patterns = {kLineEnd, kDeepSeekCasedLetters, kDeepSeekPunctuation, R"(\s+$)", kDeepSeekAsian, kDigit}},
    {.names = "deepseek-coder", .patterns = {kLineEnd, R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekAsian, kDigit}},
    {.names = "deepseek-v3 hunyuan-dense joyai-llm", .patterns = {kUpToThreeDigits, kDeepSeekV3Asian, kDeepSeekV3}},
    {.names = "bloom poro-chat gpt3-finnish", .patterns = {kBloom}},
    {.names = "viking", .patterns = {kBloom, kDigit}},
});

}  // namespace

PreTokenizer PreTokenizerPreset::pre_tokenizer() const {
  PreTokenizer result;
  const auto add_splits = [&](std::span<const std::string_view> regexes) {
    for (const std::string_view pattern : regexes) {
      if (!pattern.empty()) result.add_split(pattern);
    }
  };
  add_splits(patterns);
  result.steps.emplace_back(PreTokenizer::ByteLevel{});
  add_splits(byte_level_patterns);
  return result;
}

std::span<const PreTokenizerPreset> pre_tokenizer_presets() { return kPresets; }

const PreTokenizerPreset* find_preset(std::string_view name) {
  for (const PreTokenizerPreset& preset : kPresets) {
    for (std::string_view rest = preset.names; !rest.empty();) {
      const std::string_view first = rest.substr(0, rest.find(' '));
      if (first == name) return &preset;
      rest.remove_prefix(std::min(first.size() + 1, rest.size()));
    }
  }
  return nullptr;
}

}  // namespace samovar
