// samovar eval needle: the needle-in-a-haystack test. It hides a number in a text that fills the context, and checks
// whether the model can repeat it. The question is a sentence to complete, so that base, chat and reasoning models all
// answer at once.
#include <random>

#include "base/progress.h"
#include "cli/commands/commands.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/prompt_flags.h"
#include "cli/output.h"
#include "text/json.h"

namespace samovar::cli {
namespace {

constexpr size_t kDefaultNeedleContext = 4096;
constexpr size_t kAnswerTokens = 8;
constexpr size_t kSentenceTokens = 64;  // how far back a needle may move to stand between two sentences

constexpr std::string_view kOpening = "A secret number is hidden in the following text. Remember it.\n\n";
constexpr std::string_view kQuestion = "\n\nQuestion: What is the secret number?\nAnswer: The secret number is";
constexpr std::string_view kDefaultHay =
    "The kettle stands on the table. Snow falls in the yard. Someone brings more cups. The evening goes on. ";

struct NeedleFlags {
  PromptFlags hay;
  std::vector<size_t> depths{0, 25, 50, 75, 100};
  size_t trials = 3;
  bool json = false;
  ModelFlags model;
};

class Haystack {
 public:
  Haystack(const Model& model, std::string_view text) : model_(model), hay_(encode(text)) {
    if (hay_.empty()) fail("The text is empty. Give a longer one, or none.");
  }

  // The text, repeated or cut to fill the context, with the needle at `depth` percent of it.
  std::vector<TokenId> prompt(const std::string& number, size_t depth) const {
    std::vector<TokenId> tokens = model_.tokenizer().encode(kOpening);
    const std::vector<TokenId> needle = encode(fmt::format(" The secret number is {}. ", number));
    const std::vector<TokenId> question = encode(kQuestion);
    const size_t fixed = tokens.size() + needle.size() + question.size() + kAnswerTokens;
    if (fixed >= model_.context()) fail("The test needs a context of more than {} tokens. Raise -c.", fixed);

    const size_t size = model_.context() - fixed;
    const size_t place = sentence_start(size * depth / 100);
    for (size_t i = 0; i <= size; ++i) {
      if (i == place) tokens.insert(tokens.end(), needle.begin(), needle.end());
      if (i < size) tokens.push_back(hay_[i % hay_.size()]);
    }
    tokens.insert(tokens.end(), question.begin(), question.end());
    return tokens;
  }

 private:
  std::vector<TokenId> encode(std::string_view text) const {
    return model_.tokenizer().encode(text, {.add_special = false, .parse_special = false});
  }

  size_t sentence_start(size_t place) const {
    for (size_t i = place; i > 0 && place - i < kSentenceTokens; --i) {
      const std::string_view before = model_.tokenizer().piece(hay_[(i - 1) % hay_.size()]);
      if (before.ends_with('.') || before.ends_with('\n')) return i;
    }
    return place;
  }

  const Model& model_;
  std::vector<TokenId> hay_;
};

// How many needles were found at each depth.
std::vector<size_t> search(const NeedleFlags& flags, const Model& model, const Haystack& haystack) {
  Engine engine = model.start();
  Progress progress("Searching", flags.depths.size() * flags.trials * model.context(), Progress::Unit::count);
  std::mt19937 random;
  std::vector<size_t> found(flags.depths.size());
  size_t done = 0;
  for (size_t i = 0; i < flags.depths.size(); ++i) {
    for (size_t trial = 0; trial < flags.trials; ++trial) {
      const std::string number = std::to_string(10000 + random() % 90000);
      std::string answer;
      engine.run({.prompt = haystack.prompt(number, flags.depths[i]),
                  .max_tokens = kAnswerTokens,
                  .sampling = {.temperature = 0},
                  .on_prompt_progress = [&](PromptProgress read) { progress.update(done + read.evaluated); },
                  .on_token =
                      [&](TokenId token) {
                        answer += model.tokenizer().piece(token);
                        return true;
                      }});
      found[i] += answer.find(number) != std::string::npos ? 1 : 0;
      done += model.context();
      progress.update(done);
    }
  }
  return found;
}

void needle(const NeedleFlags& flags) {
  const std::string hay = flags.hay.text().value_or(std::string(kDefaultHay));
  ModelOptions options = flags.model.options;
  options.memory.longest_default_context = kDefaultNeedleContext;
  options.memory.max_contexts = 1;
  const Model model = flags.model.open(options);
  const Haystack haystack(model, hay);
  model.check({.prompt = haystack.prompt("99999", 0)});
  const std::vector<size_t> found = search(flags, model, haystack);

  Table table{{"depth", "found"}};
  nlohmann::ordered_json result{{"context", model.context()}};
  for (size_t i = 0; i < found.size(); ++i) {
    table.push_back({fmt::format("{}%", flags.depths[i]), fmt::format("{} of {}", found[i], flags.trials)});
    result["by_depth"].push_back({{"depth_percent", flags.depths[i]}, {"found", found[i]}, {"trials", flags.trials}});
  }
  if (flags.json) return print_json(result);
  print_table(table);
}

}  // namespace

void add_eval_needle(Command& parent) {
  Command command =
      parent.subcommand("needle", "Whether the model finds a number in a full context (default context: 4096)");
  NeedleFlags& flags = command.runs(needle);
  flags.hay.declare(command, "The text to hide the number in, repeated as needed (default: a few plain sentences)");
  command.option("--depths", "N,...", "Where to hide it, in percent of the text (default 0,25,50,75,100)",
                 [&flags](const std::string& value) { flags.depths = read_counts(value, 100); });
  command.option("--trials", "N", "Numbers to try at each depth (default 3)", into_integer(flags.trials, 1));
  command.flag("--json", "Print JSON", flags.json);
  flags.model.declare(command);
}

}  // namespace samovar::cli
