// The input is a text, a zero byte, and then a tokenizer.json or a GGUF vocabulary with which to encode the text.
// After a tokenizer.json, another zero byte and a tokenizer_config.json may follow.
#include "formats/model_bytes.h"
#include "support/fuzzer.h"
#include "support/scratch_folder.h"
#include "text/tokenizer/tokenizer.h"

namespace samovar::test {
namespace {

constexpr std::string_view kSample = "ab <s>a's  Ab\n12 e\u0301中\xFF\x01 <t> ＜s＞";

std::string key(const std::string& name) { return counted("tokenizer.ggml." + name); }

std::string text_list(const std::vector<std::string>& texts) {
  std::string list = raw(kList, kText, uint64_t{texts.size()});
  for (const std::string& text : texts) list += counted(text);
  return list;
}

// A charsmap whose one rule turns the byte 1 into "ab": the trie's size, its root, a node, a value, the replacement.
std::string tiny_charsmap() { return raw(uint32_t{12}, uint32_t{0}, uint32_t{0xD01}, uint32_t{1} << 31) + "ab" + '\0'; }
constexpr std::string_view kCharsmapInBase64 = "DAAAAAAAAAABDQAAAAAAgGFiAA==";

std::string gguf_vocabulary(const std::string& model) {
  return GgufFile{.values = {key("model") + raw(kText) + counted(model), key("pre") + raw(kText) + counted("qwen2"),
                             key("tokens") + text_list({"a", "b", "ab", "▁", "<s>", "<0xFF>"}),
                             key("token_type") + raw(kList, kU32, uint64_t{6}, 1, 1, 1, 1, 3, 1),
                             key("scores") + raw(kList, kF32, uint64_t{6}, 0.F, -1.F, -2.F, -3.F, 0.F, 0.F),
                             key("merges") + text_list({"a b"}), key("bos_token_id") + raw(kU32, 4),
                             key("unknown_token_id") + raw(kU32, 0), key("add_bos_token") + raw(kBool, true),
                             key("eos_token_id") + raw(kU32, 4), key("remove_extra_whitespaces") + raw(kBool, true),
                             key("precompiled_charsmap") + raw(kList, kU8) + counted(tiny_charsmap())}}
      .bytes();
}

std::string json_tokenizer(std::string_view sections, std::string_view model) {
  return fmt::format(R"({{{},"added_tokens":[{{"id":7,"content":"<s>","special":true,"lstrip":true}},)"
                     R"({{"id":8,"content":"<t>","single_word":true,"rstrip":true}}],"model":{{{},"unk_token":"a",)"
                     R"("vocab":{{"a":0,"b":1,"ab":2,"▁":3,"Ġ":4,"##b":5,"<0xFF>":6}}}}}})",
                     sections, model);
}

std::string json_unigram() {
  return fmt::format(
      R"({{"normalizer":{{"type":"Precompiled","precompiled_charsmap":"{}"}},)"
      R"("pre_tokenizer":{{"type":"Metaspace","replacement":"▁"}},"model":{{"type":"Unigram","unk_id":0,)"
      R"("byte_fallback":true,"vocab":[["<unk>",0],["a",-1],["b",-2.5],["▁ab",-3],["<0xFF>",0]]}}}})",
      kCharsmapInBase64);
}

Tokenizer load(std::string_view file) {
  if (file.starts_with("GGUF")) return Tokenizer::load(read_head(CheckpointFormat::gguf, file, file.size()));
  static const ScratchFolder kFolder;
  std::filesystem::remove(kFolder.path() / "tokenizer.json");  // rewriting a file makes ext4 wait for the disk
  std::filesystem::remove(kFolder.path() / "tokenizer_config.json");
  kFolder.write("tokenizer.json", take_field(file));
  if (!file.empty()) kFolder.write("tokenizer_config.json", file);
  return Tokenizer::open(kFolder.path());
}

}  // namespace

std::vector<std::string> fuzz_seeds() {
  constexpr std::string_view kBpe = R"("type":"BPE","merges":["a b"])";
  std::vector seeds{
      gguf_vocabulary("gpt2"),
      gguf_vocabulary("llama"),
      gguf_vocabulary("bert"),
      gguf_vocabulary("t5"),
      json_unigram(),
      json_tokenizer(R"("normalizer":{"type":"NFKC"},"pre_tokenizer":{"type":"ByteLevel"})", kBpe) + '\0' +
          R"({"add_bos_token":true,"bos_token":"<s>","eos_token_id":[1],"added_tokens_decoder":{"9":{"content":"A"}}})",
      json_tokenizer(R"j("pre_tokenizer":{"type":"Split","behavior":"Contiguous","invert":true,"pattern":)j"
                     R"j({"Regex":"(?i:'s)|[^\\s\\p{L}&&[<>]]{1,3}|\\s+(?!\\S)|\\b\\x41$"}})j",
                     kBpe),
      json_tokenizer(R"("normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend","prepend":"▁"},)"
                     R"({"type":"Strip"},{"type":"Replace","pattern":{"Regex":" *"},"content":"▁"}]},)"
                     R"("pre_tokenizer":{"type":"Metaspace","replacement":"▁","prepend_scheme":"first"},)"
                     R"("post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"s"}},)"
                     R"({"Sequence":{}}],"special_tokens":{"s":{"ids":[7]}}})",
                     R"("merges":[["a","b"]],"byte_fallback":true,"fuse_unk":true,"ignore_merges":true)"),
      json_tokenizer(R"("normalizer":{"type":"BertNormalizer"},"pre_tokenizer":{"type":"BertPreTokenizer"},)"
                     R"("post_processor":{"type":"BertProcessing","cls":["<s>",7],"sep":["<t>",8]})",
                     R"("type":"WordPiece","continuing_subword_prefix":"##","max_input_chars_per_word":9)")};
  for (std::string& seed : seeds) seed.insert(0, std::string(kSample) + '\0');
  return seeds;
}

std::vector<std::string> fuzz_words() {
  return words_in(R"w(NFC NFD NFKD Lowercase StripAccents Digits Punctuation Whitespace WhitespaceSplit Removed )w"
                  R"w(CharDelimiterSplit MergedWithPrevious MergedWithNext String "normalized":true, null false -1 )w"
                  R"w(\\p{ \\p{^Han} \\w \\W \\h \\B \\K \\z \\u4E00 \\x{ (?<= (?= (?m: (?i) (?: && [^ [:alpha:] )w"
                  R"w({,2} {2}? ++ *? ▁ <|im_end|> <0x41> llama-bpe tekken falcon gemma4 default 1e308 )w"
                  "\u0323 \u0307 \u1112\u1161 \uFDFA İ 😀");
}

void fuzz(std::string_view input) {
  const std::string text(take_field(input));
  const Tokenizer tokenizer = load(input);
  const auto check = [&](const std::vector<TokenId>& tokens) {
    for (const TokenId id : tokens) {
      ensure(index_of(id) < tokenizer.size(), "tokens are in the vocabulary");
      tokenizer.piece(id);
    }
  };
  check(tokenizer.encode(text));
  check(tokenizer.encode(text, {.add_special = false, .parse_special = false}));
  check(tokenizer.encode_pair(tokenizer.encode(text, {.add_special = false}), text).tokens);
  if (text.size() >= 3) check(tokenizer.encode_chat({text, {{text.size() / 3, text.size() - 1}}}));
}

}  // namespace samovar::test
