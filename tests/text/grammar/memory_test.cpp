// What grammars and recognizers hold, compared with what they take from the allocator.
#include <gmock/gmock.h>
#include <malloc.h>

#include <cstdlib>
#include <random>

#include "support/files.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/recognizer.h"

namespace samovar {
namespace {

size_t allocated_bytes = 0;

std::shared_ptr<const Grammar> schema_grammar(std::string_view schema) {
  const auto grammar = std::make_shared<Grammar>();
  Loosened loosened;
  grammar->finish(add_json_schema(*grammar, parse_json(schema, "The schema"), loosened));
  return grammar;
}

std::shared_ptr<const Grammar> gbnf_grammar(std::string_view source) {
  const auto grammar = std::make_shared<Grammar>();
  grammar->finish(add_gbnf(*grammar, source));
  return grammar;
}

// Reads that many bytes of the alphabet, each chosen among those that are allowed, as a token filter would.
Recognizer::State wander(Recognizer& recognizer, std::string_view alphabet, size_t length) {
  std::mt19937 random(1);
  Recognizer::State state = recognizer.start();
  for (size_t i = 0; i < length; ++i) {
    recognizer.renew_budget();
    std::string allowed(alphabet);
    std::erase_if(allowed, [&](char byte) { return recognizer.after(state, {&byte, 1}) == Recognizer::State::dead; });
    if (allowed.empty()) break;
    state = recognizer.after(state, allowed.substr(random() % allowed.size(), 1));
    if (recognizer.is_crowded()) state = recognizer.keep_only(state);
    recognizer.likeness(state, 12);
  }
  return state;
}

TEST(GrammarMemory, TheCountsCoverWhatIsAllocated) {
  for (const char* schema : {R"({"type": "array", "items": {"type": "number", "minimum": 0, "multipleOf": 9.97}})",
                             R"({"type": "string", "pattern": "^(\\w+ ?){30,100}$"})",
                             R"({"type": "array", "items": {"enum": ["a1", "a 2", 12, 2.1]}, "maxItems": 900})"}) {
    schema_grammar(schema);  // fills the tables that all grammars share
    size_t before = allocated_bytes;
    const auto grammar = schema_grammar(schema);
    const size_t of_grammar = allocated_bytes - before;
    EXPECT_THAT(grammar->bytes(), testing::AllOf(testing::Ge(of_grammar), testing::Le(2 * of_grammar))) << schema;

    before = allocated_bytes;
    Recognizer recognizer(grammar);
    wander(recognizer, "[\"a 12.,", 500);
    const size_t of_states = allocated_bytes - before;
    EXPECT_THAT(recognizer.bytes(), testing::AllOf(testing::Ge(of_states), testing::Le(2 * of_states))) << schema;
  }
}

TEST(GrammarMemory, ACountThatNeverComesBackIsForgotten) {
  Recognizer recognizer(gbnf_grammar("root ::= [ab]{999999999}"));
  wander(recognizer, "ab", 20'000);  // each state has a row of 1 KiB
  EXPECT_LT(recognizer.bytes(), 9 * kMiB);
}

TEST(GrammarMemory, ACountOfWordsTakesOneSmallStateForEachCharacter) {
  Recognizer recognizer(schema_grammar(R"({"type": "string", "pattern": "^(\\S+\\s*){30,100}$"})"));
  std::string text = "\"";
  for (size_t word = 0; word < 100; ++word) text += "some ";
  const Recognizer::State full = recognizer.after(recognizer.start(), text);
  EXPECT_TRUE(recognizer.is_complete(recognizer.after(full, "\"")));
  EXPECT_EQ(recognizer.after(full, "a"), Recognizer::State::dead);
  EXPECT_LT(recognizer.bytes(), 4 * kKiB * text.size());
}

TEST(GrammarMemory, StatesThatAllStayAliveAreSweptOnlyAFewTimes) {
  Recognizer recognizer(gbnf_grammar(R"(root ::= "a" root "b" | "a"{999999999})"));
  size_t sweeps = 0;
  const auto read_until_the_limit = [&] {
    for (Recognizer::State state = recognizer.start(); sweeps < 20; state = recognizer.after(state, "a")) {
      recognizer.renew_budget();
      if (recognizer.is_crowded()) {
        state = recognizer.keep_only(state);
        ++sweeps;
      }
      for (const size_t horizon : {4, 12, 80}) recognizer.likeness(state, horizon);
    }
  };
  EXPECT_THAT(test::error_of(read_until_the_limit), testing::HasSubstr("too ambiguous"));
}

TEST(GrammarMemory, StatesEndInAnErrorAtTheirLimit) {
  Recognizer recognizer(gbnf_grammar("root ::= [a]{999999999}"));
  const auto read_for_ever = [&] {
    for (Recognizer::State state = recognizer.start();; state = recognizer.after(state, "a")) recognizer.renew_budget();
  };
  EXPECT_THAT(test::error_of(read_for_ever), testing::HasSubstr("too ambiguous"));
  EXPECT_LT(recognizer.bytes(), Recognizer::kMostBytes + kMiB);
}

}  // namespace
}  // namespace samovar

// Where these are inlined, GCC takes them for a mismatch of new and free.
[[gnu::noinline]] void* operator new(size_t size) {
  void* block = std::malloc(std::max<size_t>(size, 1));
  if (block == nullptr) throw std::bad_alloc();
  samovar::allocated_bytes += malloc_usable_size(block);
  return block;
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  samovar::allocated_bytes -= malloc_usable_size(block);
  std::free(block);
}

[[gnu::noinline]] void operator delete(void* block, size_t /*size*/) noexcept { operator delete(block); }
