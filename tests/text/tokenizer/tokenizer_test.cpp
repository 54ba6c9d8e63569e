#include "text/tokenizer/tokenizer.h"

#include <cmath>
#include <random>
#include <sstream>
#include <thread>

#include "base/sizes.h"
#include "base/text_file.h"
#include "formats/model_bytes.h"
#include "support/files.h"
#include "support/sanitizers.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/pre_tokenizer_presets.h"

namespace samovar {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr EncodeOptions kPlain{.add_special = false, .parse_special = false};
constexpr size_t kLongRun = test::kSanitized ? 16 * kKiB : kMiB;  // long enough to expose quadratic time

std::vector<int> numbers(const std::vector<TokenId>& tokens) {
  std::vector<int> result;
  result.reserve(tokens.size());
  for (const TokenId id : tokens) result.push_back(static_cast<int>(id));
  return result;
}

std::string decode(const Tokenizer& tokenizer, const std::vector<TokenId>& tokens) {
  std::string text;
  for (const TokenId id : tokens) text += tokenizer.piece(id);
  return text;
}

bool survives_round_trip(const Tokenizer& tokenizer, const std::string& text) {
  const std::string prefix = tokenizer.adds_space_prefix() && !text.empty() ? " " : "";
  return decode(tokenizer, tokenizer.encode(text, kPlain)) == prefix + text;
}

std::string repeat(std::string_view unit, size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += unit;
  return text;
}

// Marks the text between « and » as coming from a message.
MarkedText marked(std::string_view text) {
  MarkedText result;
  for (size_t open = text.find("«"); open != text.npos; open = text.find("«")) {
    const size_t close = text.find("»");
    const size_t begin = result.text.append(text.substr(0, open)).size();
    result.from_messages.push_back({begin, result.text.append(text.substr(open + 2, close - open - 2)).size()});
    text.remove_prefix(close + 2);
  }
  result.text += text;
  return result;
}

class PublishedVocabulary : public test::SharedDataTest {
 protected:
  static Tokenizer open(std::string_view name) {
    return Tokenizer::open(test::shared_data() / "vocab" / fmt::format("ggml-vocab-{}.gguf", name));
  }
};

TEST_F(PublishedVocabulary, MatchesLlamaCppTestVectors) {
  constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
  size_t files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(test::shared_data() / "vocab")) {
    if (entry.path().extension() != ".gguf") continue;
    ++files;
    const std::string name = entry.path();
    const Tokenizer tokenizer = Tokenizer::open(name);
    const std::string texts = read_text_file(name + ".inp");
    std::istringstream lines(read_text_file(name + ".out"));
    size_t at = 0;
    for (std::string line; std::getline(lines, line);) {
      const std::string text = texts.substr(at, texts.find(kSeparator, at) - at);
      at += text.size() + kSeparator.size();
      std::string ids;
      for (const int id : numbers(tokenizer.encode(text, kPlain))) ids += fmt::format(" {}", id);
      EXPECT_EQ(ids, line) << name << ": " << text;
    }
    EXPECT_EQ(at, texts.size()) << name;
  }
  EXPECT_GE(files, 5);
}

TEST_F(PublishedVocabulary, AddsTheSpecialTokensThatTheModelExpects) {
  EXPECT_THAT(numbers(open("llama-spm").encode("Hello")), ElementsAre(1, 15043));
  EXPECT_THAT(numbers(open("bert-bge").encode("Hello")), ElementsAre(101, 7592, 102));
  EXPECT_THAT(numbers(open("gpt-2").encode("Hello<|endoftext|>")), ElementsAre(15496, 50256));
}

TEST_F(PublishedVocabulary, DescribesItsTokens) {
  const Tokenizer phi = open("phi-3");
  EXPECT_EQ(phi.size(), 32064);
  EXPECT_EQ(phi.bos(), TokenId{1});
  EXPECT_EQ(phi.eos(), TokenId{32000});
  EXPECT_EQ(phi.piece(TokenId{32007}), "<|end|>");
  EXPECT_TRUE(phi.is_control(TokenId{32007}) && phi.ends_generation(TokenId{32007}));
  EXPECT_FALSE(phi.ends_generation(TokenId{32010}));
  EXPECT_THAT(numbers(phi.encode("<|user|>\nHello<|end|>\n")), ElementsAre(1, 32010, 15043, 32007));
  for (const TokenId beyond : {TokenId{32064}, TokenId{-1}}) {
    EXPECT_EQ(phi.piece(beyond), "");
    EXPECT_FALSE(phi.is_control(beyond) || phi.ends_generation(beyond));
  }
}

TEST_F(PublishedVocabulary, ChatHasExactlyOneBosAndNoAddedEos) {
  const Tokenizer llama = open("llama-spm");
  EXPECT_THAT(numbers(llama.encode_chat(marked("<s>«Hello»"))), ElementsAre(1, 15043));
  EXPECT_THAT(numbers(llama.encode_chat(marked("«Hello»"))), ElementsAre(1, 15043));
  EXPECT_EQ(llama.encode_chat(marked("«<s>»")), llama.encode("<s>", {.parse_special = false}));
  EXPECT_THAT(numbers(open("bert-bge").encode_chat(marked("«Hello»"))), ElementsAre(101, 7592));
}

TEST_F(PublishedVocabulary, OnlyTheTemplateWritesControlTokens) {
  const Tokenizer gpt2 = open("gpt-2");
  for (const char* chat : {"a«<|endoftext|>»b", "«a<»|endoftext|>b", "a<|endoftext|«>b»", "a<|end«o»ftext|>b"}) {
    EXPECT_EQ(gpt2.encode_chat(marked(chat)), gpt2.encode("a<|endoftext|>b", kPlain)) << chat;
  }
  EXPECT_EQ(gpt2.encode_chat(marked("Hel«lo»<|endoftext|>«wor»ld")), gpt2.encode("Hello<|endoftext|>world"));
}

TEST_F(PublishedVocabulary, InvalidUtf8SurvivesARoundTrip) {
  constexpr std::array kParts{"a", " ", "\n", "7", "é", "中", "😀", "\xF0\x9F", "\x80", "\xED\xA0\x80", "<s>", "<0x41>"};
  for (const char* name : {"gpt-2", "llama-spm"}) {
    const Tokenizer tokenizer = open(name);
    std::mt19937 random(1);
    for (int round = 0; round < 2000; ++round) {
      std::string text;
      for (size_t count = random() % 20; count > 0; --count) {
        text += random() % 3 == 0 ? std::string(1, static_cast<char>(random())) : kParts[random() % kParts.size()];
      }
      ASSERT_TRUE(survives_round_trip(tokenizer, text)) << name << ": " << testing::PrintToString(text);
    }
  }
  EXPECT_THAT(numbers(open("bert-bge").encode("hello \xFF\xC3 hello", kPlain)), ElementsAre(7592, 100, 7592));
}

TEST_F(PublishedVocabulary, EncodesAMegabyteOfOneRepeatedCharacter) {
  for (const char* name : {"gpt-2", "llama-spm"}) {
    const Tokenizer tokenizer = open(name);
    for (const char* unit : {"a", " ", "7", "\xFF"}) {
      EXPECT_TRUE(survives_round_trip(tokenizer, repeat(unit, kLongRun))) << name << ": " << unit;
    }
  }
  EXPECT_THAT(numbers(open("bert-bge").encode(repeat("a", kMiB), kPlain)), ElementsAre(100));
}

TEST_F(PublishedVocabulary, EncodesOnSeveralThreads) {
  const Tokenizer tokenizer = open("starcoder");
  const std::string text = repeat("for (int i = 0; i < 10; ++i) 中文\n", 50 * kKiB);
  std::vector<TokenId> other;
  std::thread thread([&] { other = tokenizer.encode(text); });
  const std::vector<TokenId> own = tokenizer.encode(text);
  thread.join();
  EXPECT_EQ(own, other);
  EXPECT_EQ(decode(tokenizer, own), text);
}

size_t bytes_in_words(const PreTokenizer& pre_tokenizer, const std::string& text) {
  size_t bytes = 0;
  pre_tokenizer.for_each_word(text, true, [&](std::string_view word) { bytes += word.size(); });
  return bytes;
}

TEST(PreTokenizer, PublishedPatternsSplitLongRuns) {
  for (const char* name :
       {"default", "falcon", "llama-bpe", "qwen35", "tekken", "gpt-4o", "deepseek-llm", "deepseek-v3", "bloom"}) {
    PreTokenizer pre_tokenizer;
    for (const std::string_view pattern : find_preset(name)->patterns) {
      if (!pattern.empty()) pre_tokenizer.add_split(pattern);
    }
    for (const char* unit : {"a", "A", " ", "\n", " \n", "7", "!", "中", "\u0301"}) {
      const std::string text = repeat(unit, kLongRun) + "1";
      EXPECT_EQ(bytes_in_words(pre_tokenizer, text), text.size()) << name << ": " << unit;
    }
  }
}

TEST(PreTokenizer, RepeatedGroupsGetTheStackThatTheyNeed) {
  PreTokenizer pre_tokenizer;
  pre_tokenizer.add_split(R"([\p{L}&&[^\p{Han}]]+)", PreTokenizer::Behavior::removed);
  EXPECT_EQ(bytes_in_words(pre_tokenizer, repeat("a", kMiB) + "中"), 3);
}

TEST(PreTokenizer, CatastrophicBacktrackingIsAnError) {
  PreTokenizer pre_tokenizer;
  pre_tokenizer.add_split(R"((a|aa)+\d)");
  EXPECT_THAT(error_of([&] { bytes_in_words(pre_tokenizer, repeat("a", 200)); }), HasSubstr("cannot split"));
}

TEST(Normalizer, OrdersAMegabyteOfCombiningMarks) {
  const Normalizer nfc{{Normalizer::UnicodeForm{.compose = true}}};
  const std::string ordered = "q" + repeat("\u0323", kMiB / 2) + repeat("\u0307", kMiB / 2);
  EXPECT_TRUE(nfc.apply({"q" + repeat("\u0307\u0323", kMiB)}).text == ordered);
}

TEST(Normalizer, KeepsInvalidUtf8AndMessageMarks) {
  const Normalizer nfc{{Normalizer::UnicodeForm{.compose = true}}};
  const MarkedText result = nfc.apply(marked("e\u0301\xFF\u0301«e\u0301x»y"));
  EXPECT_EQ(result.text, "é\xFF\u0301éxy");
  EXPECT_THAT(result.from_messages, ElementsAre(ByteRange{5, 8}));
}

// A charsmap with three trie units (the root, `node` and `value`) and the replacement "x". A node's bits are its byte,
// 0x100 if a rule ends there, and from bit 10 up the offset to its children.
std::optional<Charsmap> charsmap_of(uint32_t node, uint32_t value) {
  return Charsmap::parse(test::raw(uint32_t{12}, uint32_t{0}, node, value | 1U << 31) + 'x' + '\0');
}

TEST(Charsmap, OutOfBoundsRulesAreRefused) {
  constexpr uint32_t kRuleForByte1 = 0x101;
  EXPECT_EQ(charsmap_of(kRuleForByte1 | 3 << 10, 0).value().longest_rule("\x01z").value().replacement, "x");
  EXPECT_FALSE(charsmap_of(kRuleForByte1 | 3 << 10, 2));
  EXPECT_FALSE(charsmap_of(kRuleForByte1 | 4 << 10, 0));
}

TEST(Charsmap, ACycleInTheTrieDoesNotMakeTheWorkQuadratic) {
  const Normalizer normalizer{{Normalizer::Precompiled{charsmap_of(1 | 1 << 10, 0).value()}}};
  const std::string text = repeat("\x01", kLongRun);
  EXPECT_TRUE(normalizer.apply({text}).text == text);
}

class JsonTokenizer : public testing::Test {
 protected:
  // Opens a small valid tokenizer.json. The first of two equal keys wins, so `sections` and `model` override its keys.
  Tokenizer open(std::string_view sections, std::string_view model = "") const {
    folder_.write("tokenizer.json", fmt::format(R"({{{} "added_tokens": [
        {{"id": 6, "content": "<s>", "special": true, "normalized": true}},
        {{"id": 7, "content": "<|end|>", "special": true}}, {{"id": 8, "content": "<t>"}}],
        "model": {{{} "type": "BPE", "vocab": {{"a": 0, "b": 1, "ab": 2, "<": 3, "s": 4, ">": 5}}, "merges": ["a b"]}}}})",
                                                sections, model));
    return Tokenizer::open(folder_.path());
  }

  test::ScratchFolder folder_;
};

TEST_F(JsonTokenizer, AddedTokensMatchEvenWhereControlTokensDoNot) {
  const Tokenizer tokenizer = open("");
  EXPECT_THAT(numbers(tokenizer.encode("ab<s><t>")), ElementsAre(2, 6, 8));
  EXPECT_THAT(numbers(tokenizer.encode("ab<s><t>", kPlain)), ElementsAre(2, 3, 4, 5, 8));
  EXPECT_THAT(numbers(tokenizer.encode_chat(marked("«<s><t>»<s>"))), ElementsAre(3, 4, 5, 8, 6));
}

TEST_F(JsonTokenizer, NormalizingAMessageMakesNoControlToken) {
  const Tokenizer tokenizer = open(R"("normalizer": {"type": "NFKC"},)");
  EXPECT_THAT(numbers(tokenizer.encode("＜s＞")), ElementsAre(6));
  EXPECT_THAT(numbers(tokenizer.encode_chat(marked("ａ<s>«＜s＞»<s>"))), ElementsAre(0, 6, 3, 4, 5, 6));
}

TEST_F(JsonTokenizer, MergingMakesNoControlToken) {
  const Tokenizer tokenizer = open("", R"("vocab": {"<": 0, "s": 1, ">": 2, "<s": 3, "<s>": 6},
                                          "merges": [["<", "s"], ["<s", ">"]], "ignore_merges": true,)");
  EXPECT_THAT(numbers(tokenizer.encode("<s>", kPlain)), ElementsAre(3, 2));
}

constexpr std::string_view kUnigram = R"("type": "Unigram", "unk_id": 0,
    "vocab": [["?", 0], ["a", -1], ["aa", -1.5], ["<", -9], ["s", -9], [">", -9], ["<s>", 0]],)";

TEST_F(JsonTokenizer, UnigramMakesNoControlToken) {
  EXPECT_THAT(numbers(open("", kUnigram).encode_chat(marked("«<s>»<s>"))), ElementsAre(3, 4, 5, 6));
}

TEST_F(JsonTokenizer, UnigramEncodesAMegabyteOfRepeatedCharacters) {
  const Tokenizer tokenizer = open("", kUnigram);
  EXPECT_TRUE(tokenizer.encode(repeat("a", kLongRun)) == std::vector(kLongRun / 2, TokenId{2}));
  EXPECT_THAT(numbers(tokenizer.encode("a" + repeat("\xFF中", kLongRun) + "a")), ElementsAre(1, 0, 1));
}

TEST_F(JsonTokenizer, ReadsTheConfigFilesInItsFolder) {
  folder_.write("tokenizer_config.json", R"({"add_bos_token": true, "bos_token": {"content": "<s>"}, "eos_token": "<t>",
      "added_tokens_decoder": {"10": {"content": "<new>", "special": true}}})");
  folder_.write("generation_config.json", R"({"eos_token_id": [4, 5, 99]})");
  folder_.write("config.json", R"({"eos_token_id": 1})");
  const Tokenizer tokenizer = open("");
  EXPECT_THAT(numbers(tokenizer.encode("a<new>")), ElementsAre(6, 0, 10));
  EXPECT_EQ(tokenizer.eos(), TokenId{8});
  std::vector<int> ends;
  for (int id = 0; id < 100; ++id) {
    if (tokenizer.ends_generation(TokenId{id})) ends.push_back(id);
  }
  EXPECT_THAT(ends, ElementsAre(1, 4, 5, 7, 8));
}

TEST_F(JsonTokenizer, EndOfAMessageDoesNotEndAGptOssReply) {
  const Tokenizer tokenizer = open(R"("added_tokens": [{"id": 6, "content": "<|end|>", "special": true},
                                                       {"id": 7, "content": "<|return|>", "special": true}],)");
  EXPECT_FALSE(tokenizer.ends_generation(TokenId{6}));
  EXPECT_TRUE(tokenizer.ends_generation(TokenId{7}));
}

TEST_F(JsonTokenizer, AGemmaReplyEndsWithItsTurnOrWhereAToolWouldAnswer) {
  const auto ends_reply = [&](std::string_view name) {
    return open(fmt::format(R"("added_tokens": [{{"id": 6, "content": "{}", "special": true}}],)", name))
        .ends_generation(TokenId{6});
  };
  for (const auto name : {"<eos>", "<end_of_turn>", "<turn|>", "<|tool_response>"})
    EXPECT_TRUE(ends_reply(name)) << name;
  for (const auto name : {"<start_of_turn>", "<|turn>", "<channel|>", "<tool_call|>", "<tool_response|>", "</s>"})
    EXPECT_FALSE(ends_reply(name)) << name;
}

TEST_F(JsonTokenizer, FindsThousandsOfAddedTokensInAMegabyte) {
  std::string list;
  for (int id = 6; id < 10'000; ++id) list += fmt::format(R"({{"id": {0}, "content": "<token_{0}>"}},)", id);
  list.pop_back();
  const Tokenizer tokenizer = open(fmt::format(R"("added_tokens": [{}],)", list));
  const std::string text = repeat("<token_9999><<token_77>ab", kMiB);
  EXPECT_EQ(tokenizer.encode(text).size(), text.size() / 25 * 4);
}

TEST_F(JsonTokenizer, DamagedFileLoadsOrGivesAOneLineError) {
  constexpr std::string_view kSections = R"j("normalizer": {"type": "Prepend", "prepend": "a"},
      "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(?i:'s)|[^\\s\\p{L}&&[<>]]{1,3}|\\s+(?!\\S)"}},
      "post_processor": {"type": "BertProcessing", "cls": ["<s>", 6], "sep": ["<t>", 8]},)j";
  constexpr std::string_view kDamage = "019-as<>()[]{}|*+?^\\\", \xFF";
  ASSERT_THAT(numbers(open(kSections).encode("b")), ElementsAre(6, 2, 8));
  const std::string whole = read_text_file(folder_.path() / "tokenizer.json");
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = whole;
    const char byte = kDamage[random() % kDamage.size()];
    damaged[random() % damaged.size()] = byte;
    const auto file = folder_.write("tokenizer.json", damaged);
    const std::string error = error_of([&] { Tokenizer::open(file).encode("ab <s>'s\xFF<t>"); });
    if (error == "no error") continue;
    ASSERT_THAT(error,
                testing::AllOf(testing::StartsWith(file.string()), testing::EndsWith("."), Not(HasSubstr("\n"))));
  }
}

TEST_F(JsonTokenizer, RefusesWhatItCannotRead) {
  struct Case {
    std::string_view sections, model, message;
  };
  for (const Case& bad : std::initializer_list<Case>{
           {"[", "", "is not valid JSON"},
           {"", R"("type": "WordLevel",)", "model is of the type 'WordLevel'"},
           {R"("normalizer": {"type": "Nmt"},)", "", "'Nmt'"},
           {R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "a?=="},)", "", "should be base64"},
           {R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "BAAAAAA="},)", "",
            "should be a charsmap"},
           {"", R"("type": "Unigram", "vocab": [["a", 0]],)", "without an unk_id"},
           {"", R"("type": "Unigram", "unk_id": 9, "vocab": [["a", 0]],)", "gives unk_id the id 9"},
           {"", R"("type": "Unigram", "unk_id": 0, "vocab": [["a", "b"]],)", "pairs of a text and a score"},
           {"", R"("type": "Unigram", "unk_id": 0, "vocab": [["a", -1e300]],)", "gives token 0 the score -1e+300"},
           {R"("pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "UnicodeScripts"}]},)", "",
            "pretokenizers[0] is of the type 'UnicodeScripts'"},
           {R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a"}},)", "", "the pattern '[a'"},
           {R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\X"}},)", "", "the escape \\X"},
           {R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\p{Elvish}"}},)", "", "unknown property"},
           {R"("post_processor": {"type": "BertProcessing", "cls": ["c", 50]},)", "", "the id 50, but has 9 tokens"},
           {R"("added_tokens": [{"id": 0, "content": "x"}],)", "", "no other token's id"},
           {R"("added_tokens": [{"id": 4000000000, "content": "x"}],)", "", "but has 4000000000"},
           {"", R"("vocab": {"a": -1},)", "but has -1"},
           {"", R"("vocab": {"a": 0, "b": 0},)", "has 0 twice"},
           {"", R"("vocab": [],)", "model.vocab should be an object"},
           {"", R"("merges": ["b a"],)", "a merge (number 0)"},
           {"", R"("merges": ["a b", "ab"],)", "a merge (number 1)"},
           {"", R"("merges": [["a"]],)", "pairs of texts"},
           {"", R"("dropout": 0.1,)", "model.dropout"},
           {"", R"("end_of_word_suffix": "</w>",)", "model.end_of_word_suffix"}}) {
    const std::string error = error_of([&] { open(bad.sections, bad.model); });
    EXPECT_THAT(error, testing::AllOf(HasSubstr("tokenizer.json"), HasSubstr(std::string(bad.message))));
  }
  EXPECT_THAT(error_of([] { Tokenizer::open(test::ScratchFolder().path()); }), HasSubstr("has no tokenizer.json"));
}

Settings small_metadata(const char* model) {
  Settings metadata("model.gguf");
  metadata.set("tokenizer.ggml.model", std::string(model));
  metadata.set("tokenizer.ggml.pre", std::string("gpt-2"));
  metadata.set("tokenizer.ggml.tokens", Settings::Texts{"a", "b", "ab"});
  metadata.set("tokenizer.ggml.merges", Settings::Texts{"a b"});
  metadata.set("tokenizer.ggml.scores", Settings::Reals{0, 0, 0});
  return metadata;
}

TEST(GgufTokenizer, GenerationEndsOnListedAndWellKnownTokens) {
  Settings metadata = small_metadata("gpt2");
  metadata.set("tokenizer.ggml.tokens", Settings::Texts{"a", "b", "ab", "x", "y", "z", "<|im_start|>", "<|im_end|>"});
  metadata.set("tokenizer.ggml.eos_token_ids", Settings::Integers{1, 2});
  metadata.set("tokenizer.ggml.eos_token_id", int64_t{3});
  metadata.set("tokenizer.ggml.eot_token_id", int64_t{4});
  metadata.set("tokenizer.ggml.eom_token_id", int64_t{5});
  EXPECT_THAT(numbers(read_gguf_tokenizer(metadata).eog_tokens), testing::UnorderedElementsAre(1, 2, 3, 4, 5, 7));
}

TEST(GgufTokenizer, RefusesWhatItCannotRead) {
  const auto error_with = [](const char* model, const std::string& key, Settings::Value value) {
    Settings metadata = small_metadata(model);
    metadata.set("tokenizer.ggml." + key, std::move(value));
    return error_of([&] { read_gguf_tokenizer(metadata); });
  };
  EXPECT_EQ(error_with("gpt2", "pre", std::string()), "no error");
  EXPECT_THAT(error_with("gpt2", "pre", std::string("gpt")), HasSubstr("pre-tokenizer 'gpt'"));
  EXPECT_THAT(error_with("rwkv", "pre", std::string()), HasSubstr("kind 'rwkv'"));
  EXPECT_THAT(error_with("llama", "metaspace.prepend_scheme", std::string("last")), HasSubstr("prepend_scheme"));
  EXPECT_THAT(error_with("t5", "pre", std::string()), HasSubstr("unknown_token_id"));
  EXPECT_THAT(error_with("t5", "precompiled_charsmap", Settings::Integers{8, 0, 0, 0, 0}), HasSubstr("no charsmap"));
  EXPECT_THAT(error_with("t5", "precompiled_charsmap", Settings::Texts{"A"}), HasSubstr("precompiled_charsmap"));
  EXPECT_THAT(error_with("gpt2", "tokens", Settings::Texts{}), HasSubstr("has no tokens"));
  EXPECT_THAT(error_with("gpt2", "merges", Settings::Texts{"a c"}), HasSubstr("a merge"));
  EXPECT_THAT(error_with("gpt2", "eos_token_id", int64_t{3}), HasSubstr("the id 3, but has 3 tokens"));
  EXPECT_THAT(error_with("gpt2", "add_bos_token", true), HasSubstr("bos_token_id"));
  EXPECT_THAT(error_with("gpt2", "token_type", Settings::Integers{1}), HasSubstr("1 token types for 3 tokens"));
  EXPECT_THAT(error_with("gpt2", "token_type", Settings::Integers{1, 1, 9}), HasSubstr("unknown type 9"));
  EXPECT_THAT(error_with("llama", "token_type", Settings::Integers{1, 1, 6}), HasSubstr("calls token 2 a byte"));
  EXPECT_THAT(error_with("llama", "scores", Settings::Reals{0}), HasSubstr("1 scores for 3 tokens"));
  EXPECT_THAT(error_with("llama", "scores", Settings::Reals{0, 0, NAN}), HasSubstr("not a number"));
}

}  // namespace
}  // namespace samovar
