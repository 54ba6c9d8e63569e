// samovar bench: llama-bench's two tests, prefill (pp) and decode (tg). They run as ordinary requests to the engine, so
// they include scheduling and sampling.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>

#include "base/progress.h"
#include "cli/commands/commands.h"
#include "cli/commands/profile_report.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/rank_flags.h"
#include "cli/output.h"
#include "text/json.h"

namespace samovar::cli {
namespace {

struct BenchFlags {
  std::vector<size_t> prompts;
  std::vector<size_t> generations;
  std::vector<size_t> depths;
  size_t repetitions = 5;
  bool json = false;
  bool profiles = false;
  ModelFlags model;
  RankFlags ranks;
};

// A prefill test has `generation` 0, and a decode test has `prompt` 0. `depth` tokens are in the KV cache beforehand.
struct Test {
  size_t prompt;
  size_t generation;
  size_t depth;
  std::vector<double> rates;  // tokens a second, for each repetition

  size_t tokens() const { return prompt + generation; }
  double mean() const { return std::reduce(rates.begin(), rates.end()) / static_cast<double>(rates.size()); }
  double deviation() const {
    double squares = 0;
    for (const double rate : rates) squares += (rate - mean()) * (rate - mean());
    return std::sqrt(squares / static_cast<double>(std::max<size_t>(rates.size() - 1, 1)));
  }
};

class Bench {
 public:
  Bench(const Model& model, Profile* profile)
      : model_(model), engine_(model.start({}, profile)), prefixes_(model.options().parallel) {}

  // Prefills a different prefix of `depth` tokens for each sequence. This is not timed.
  void prefill_to_depth(size_t depth) {
    if (prefixes_.front().size() == depth) return;
    Progress progress("Filling the context", depth * prefixes_.size(), Progress::Unit::count);
    size_t done = 0;
    for (std::vector<TokenId>& prefix : prefixes_) {
      prefix = fresh_tokens(depth);
      if (depth == 0) continue;
      // Window and recurrent layers get a snapshot before a prompt's last token. One extra token puts that snapshot at
      // `depth`, where the tests resume.
      std::vector<TokenId> prompt = prefix;
      if (model_.memory().shape.needs_snapshots()) prompt.push_back(prefix.back());
      engine_.run({.prompt = prompt, .max_tokens = 0, .on_prompt_progress = [&](PromptProgress read) {
                     progress.update(done + read.evaluated);
                   }});
      done += depth;
    }
  }

  // Returns tokens a second, summed over all sequences. A decode test has a prompt of one token, so it takes exactly
  // one step for each generated token.
  double measure(const Test& test) {
    const size_t new_tokens = std::max<size_t>(test.prompt, 1);
    for (std::vector<TokenId> prompt : prefixes_) {
      std::ranges::copy(fresh_tokens(new_tokens), std::back_inserter(prompt));
      engine_.submit({.prompt = std::move(prompt),
                      .max_tokens = test.generation,
                      .sampling = {.temperature = 0},
                      .saves_snapshots = false});
    }
    const auto start = std::chrono::steady_clock::now();
    while (!engine_.is_idle()) {
      for (const Outcome& outcome : engine_.step()) {
        if (outcome.ending == Ending::failed) throw Error(outcome.error);
        if (outcome.computed_prompt_tokens == new_tokens) continue;
        fail(
            "The test computed {} prompt tokens in place of {}, so its figure would be wrong. Lower -r or -np, or "
            "free some memory.",
            outcome.computed_prompt_tokens, new_tokens);
      }
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    return static_cast<double>(test.tokens() * prefixes_.size()) / time.count();
  }

 private:
  // Random tokens. The first differs from that of every earlier sequence, so the prefix cache cannot hit.
  std::vector<TokenId> fresh_tokens(size_t count) {
    const size_t vocabulary = model_.plan().vocabulary_size();
    std::vector<TokenId> tokens;
    for (size_t i = 0; i < count; ++i)
      tokens.push_back(id_at<TokenId>((i == 0 ? sequence_count_++ : random_()) % vocabulary));
    return tokens;
  }

  const Model& model_;
  Engine engine_;
  std::vector<std::vector<TokenId>> prefixes_;
  std::mt19937 random_;
  size_t sequence_count_ = 0;
};

std::vector<Test> list_tests(const BenchFlags& flags) {
  std::vector<Test> tests;
  for (const size_t depth : list_or<size_t>(flags.depths, 0)) {
    for (const size_t prompt : list_or<size_t>(flags.prompts, 512)) tests.push_back({prompt, 0, depth});
    for (const size_t generation : list_or<size_t>(flags.generations, 128)) tests.push_back({0, generation, depth});
  }
  std::erase_if(tests, [](const Test& test) { return test.tokens() == 0; });
  if (tests.empty()) fail("There is nothing to measure. Give -p or -n a count above 0.");
  return tests;
}

nlohmann::ordered_json describe(const Model& model, const Test& test) {
  const ModelOptions& options = model.options();
  const std::optional<cluster::Split> split = model.split();
  const std::string_view own_split = model.offload().gpus.size() > 1 ? "layer" : "none";
  return {{"model_filename", model.checkpoint().path().string()},
          {"kernels", instruction_set()},
          {"n_threads", options.thread_count},
          {"devices", model.offload().device_names()},
          {"gpu_info", model.offload().device_models()},
          {"n_gpu_layers", model.offload().layers},
          {"n_ranks", split ? split->shares.size() : 1},
          {"split_mode", split ? split->name() : own_split},
          {"type_k", name_of(options.cache.key_type)},
          {"type_v", name_of(options.cache.value_type)},
          {"n_parallel", options.parallel},
          {"n_prompt", test.prompt},
          {"n_gen", test.generation},
          {"n_depth", test.depth},
          {"avg_ts", test.mean()},
          {"stddev_ts", test.deviation()},
          {"samples_ts", test.rates}};
}

std::vector<std::string> table_row(const Model& model, const Test& test) {
  const ModelOptions& options = model.options();
  const std::string depth = test.depth > 0 ? fmt::format(" @ d{}", test.depth) : "";
  return {fmt::format("{}{}{}", test.prompt > 0 ? "pp" : "tg", test.tokens(), depth),
          std::string(name_of(options.cache.key_type)),
          std::string(name_of(options.cache.value_type)),
          std::to_string(options.thread_count),
          std::to_string(model.offload().layers),
          fmt::format("{:.2f} ± {:.2f}", test.mean(), test.deviation())};
}

ModelOptions with_context_for(const std::vector<Test>& tests, ModelOptions options) {
  size_t longest = 0;
  for (const Test& test : tests)
    longest = std::max(longest, test.depth + std::max<size_t>(test.prompt, 1) + test.generation);
  if (options.memory.context.value_or(longest) < longest) {
    fail("A test needs {} tokens, but the context holds {}. Raise -c, or leave it out.", longest,
         *options.memory.context);
  }
  options.memory.context = options.memory.context.value_or(longest);
  options.memory.max_contexts = options.parallel;  // later tests reuse nothing from finished ones
  return options;
}

// Throws unless the KV pool holds every sequence's prefix, with its snapshot and a copy of its last page if that page
// is partly filled.
void require_pool(const Model& model, const std::vector<Test>& tests) {
  const MemoryPlan& memory = model.memory();
  require_fit(memory);
  for (const Test& test : tests) {
    const size_t copies =
        (test.depth % kPageTokens == 0 ? 0 : 1) + (test.depth > 0 ? memory.shape.resume_state_cost(test.depth) : 0);
    const size_t pages = model.options().parallel * (memory.pages_to_run(test.depth + test.tokens()) + copies);
    if (pages <= memory.limits.pages) continue;
    fail("A test needs {} of cache, but the pool holds {}. Raise --cache-ram or --memory, or lower -np or -d.",
         format_bytes(pages * memory.page), format_bytes(memory.pool()));
  }
}

void bench(const BenchFlags& flags) {
  std::vector<ModelOptions> combinations = flags.ranks.join(flags.model).combinations();
  const std::vector<Test> tests = list_tests(flags);
  for (ModelOptions& options : combinations) {
    options = with_context_for(tests, options);
    if (flags.profiles) options.device.names = options.device.names.value_or("none");
    options.device.snapshot_devices();
    // A small pool would evict the snapshots that the tests resume from.
    if (flags.model.open(options).memory().shape.needs_snapshots()) options.memory.max_contexts.reset();
    require_pool(flags.model.open(options), tests);
  }

  auto rows = nlohmann::ordered_json::array();
  Table table{{"test", "keys", "values", "threads", "GPU layers", "tokens a second"}};
  bool uses_gpu = false;
  std::vector<Table> profiles;
  for (const ModelOptions& options : combinations) {
    const Model model = flags.model.open(options);
    uses_gpu = uses_gpu || model.offload().uses_gpu();
    Profile profile;
    Bench bench(model, flags.profiles ? &profile : nullptr);
    for (Test test : tests) {
      bench.prefill_to_depth(test.depth);
      // Warm-up: commits the scratch memory, and lets a GPU's driver finish compiling its pipelines.
      bench.measure({std::min<size_t>(test.prompt, 256), std::min<size_t>(test.generation, 4)});
      profile.ops.clear();
      for (size_t i = 0; i < flags.repetitions; ++i) test.rates.push_back(bench.measure(test));
      rows.push_back(describe(model, test));
      table.push_back(table_row(model, test));
      if (!flags.profiles) continue;
      rows.back()["profile"] = describe_profile(profile);
      profiles.push_back(
          profile_table(table.back().front(), profile, flags.repetitions * test.tokens() * options.parallel));
    }
  }
  if (flags.json) return print_json(rows);
  for (std::vector<std::string>& row : table) {
    if (!uses_gpu) row.erase(row.end() - 2);
  }
  print_table(table);
  for (const Table& profile : profiles) {
    print("\n");
    print_table(profile);
  }
}

}  // namespace

void add_bench(Command& parent) {
  Command command = parent.subcommand("bench", "Measure the speed of prefill and of decode");
  BenchFlags& flags = command.runs(bench);
  const auto into_list = [](std::vector<size_t>& list) {
    return [&list](const std::string& value) { std::ranges::copy(read_counts(value), std::back_inserter(list)); };
  };
  command.option("-p,--n-prompt", "N,...", "Prompt lengths (default 512)", into_list(flags.prompts));
  command.option("-n,--n-gen", "N,...", "Tokens to generate (default 128)", into_list(flags.generations));
  command.option("-d,--n-depth", "N,...", "Tokens that are in the context already (default 0)",
                 into_list(flags.depths));
  command.option("-r,--repetitions", "N", "Times to run each test (default 5)", into_integer(flags.repetitions, 1));
  command.option("-o,--output", "FORMAT", "md (default) or json", [&flags](const std::string& value) {
    flags.json = read_choice(value, {"md", "json"}) == 1;
  });
  command.flag("--profile", "Show each op's time; on the CPU unless --device names a GPU", flags.profiles);
  // Off by default: a model that repeats itself, as one with random weights does, would inflate the decode speed.
  flags.model.options.speculation.prompt_lookup = false;
  flags.model.takes_lists = true;
  flags.model.declare(command);
  flags.model.declare_speculation(command);
  flags.model.options.prediction = Prediction::off;
  flags.ranks.declare(command);
}

}  // namespace samovar::cli
