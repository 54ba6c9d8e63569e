#include "models/pooling.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/remedy.h"
#include "base/text_file.h"
#include "models/family.h"

namespace samovar {
namespace {

// The pipeline of sentence-transformers modules that modules.json lists.
struct Modules {
  std::string source;
  std::optional<std::string> pooling_folder;
  std::optional<std::string> unknown;  // the name of a module that is not implemented
};

Modules read_modules(const Checkpoint& checkpoint) {
  const std::filesystem::path path = checkpoint.path() / "modules.json";
  Modules modules{path.string()};
  std::error_code ignored;
  if (checkpoint.path().empty() || !std::filesystem::exists(path, ignored)) return modules;
  const Settings file = Settings::from_json(modules.source, fmt::format(R"({{"list": {}}})", read_text_file(path)));
  for (size_t i = 0; const auto type = file.text(fmt::format("list.{}.type", i)); ++i) {
    const std::string name = type->substr(type->rfind('.') + 1);
    if (name == "Pooling") {
      modules.pooling_folder = file.text(fmt::format("list.{}.path", i)).value_or("");
    } else if (name != "Transformer" && name != "Normalize") {
      modules.unknown = name;
    }
  }
  return modules;
}

// Older files have a flag pooling_mode_NAME for each mode. Newer ones have one key, pooling_mode.
Pooling read_pooling_mode(const Checkpoint& checkpoint, const std::string& folder) {
  const std::filesystem::path path = checkpoint.path() / std::filesystem::path(folder).filename() / "config.json";
  const Settings file = Settings::from_json(path.string(), read_text_file(path));
  constexpr std::string_view kFlag = "pooling_mode_";
  Settings::Texts modes;
  for (const auto& [key, value] : file.values()) {
    if (key.starts_with(kFlag) && file.flag(key) == true) modes.push_back(key.substr(kFlag.size()));
    if (key != "pooling_mode") continue;
    const auto* list = std::get_if<Settings::Texts>(&value);
    modes = list != nullptr ? *list : Settings::Texts{file.text(key).value_or("")};
    break;
  }
  const std::string mode = fmt::format("{}", fmt::join(modes, " and "));
  if (mode == "mean" || mode == "mean_tokens") return Pooling::mean;
  if (mode == "cls" || mode == "cls_token") return Pooling::cls;
  if (mode == "lasttoken") return Pooling::last;
  fail("{} pools by '{:.80}', which is not supported. Choose mean, cls or last with {}.", file.source(), mode,
       remedy("--pooling", "'pooling'"));
}

std::optional<Pooling> pooling_in_gguf(const Settings& metadata, const Family& family) {
  const std::string key = fmt::format("{}.pooling_type", family.architecture);
  const int64_t number = metadata.integer(key).value_or(0);
  if (number < 0 || number > static_cast<int64_t>(Pooling::rank)) {
    fail("{}: {} is {}, which is not supported. Choose mean, cls or last with {}.", metadata.source(), key, number,
         remedy("--pooling", "'pooling'"));
  }
  return number == 0 ? std::nullopt : std::optional(static_cast<Pooling>(number));
}

// Whether this is a decoder that was saved without its LM head, and whose embeddings are not tied.
bool is_headless(const Checkpoint& checkpoint) {
  return checkpoint.find("embed_tokens.weight") != nullptr && checkpoint.find("lm_head.weight") == nullptr &&
         checkpoint.settings().flag("tie_word_embeddings") == false;
}

// sentence-transformers can lower-case a text and put a default prompt before it. samovar does neither, so it refuses
// the first unless the tokenizer does it anyway, and logs the second.
void check_preprocessing(const Checkpoint& checkpoint, std::vector<std::string>& notes) {
  const Settings preprocessing = checkpoint.side_settings("sentence_bert_config.json");
  if (preprocessing.flag("do_lower_case") == true &&
      checkpoint.side_settings("tokenizer_config.json").flag("do_lower_case") != true) {
    fail("{}: do_lower_case is not supported where the tokenizer keeps case. Turn it off, and send lower-case text.",
         preprocessing.source());
  }
  const Settings prompts = checkpoint.side_settings("config_sentence_transformers.json");
  const std::string prompt = prompts.text("prompts." + prompts.text("default_prompt_name").value_or("")).value_or("");
  if (!prompt.empty()) notes.push_back(fmt::format("Clients should put the model's prompt '{}' before texts.", prompt));
}

}  // namespace

PoolingChoice choose_pooling(const Checkpoint& checkpoint, const Family& family, const Purpose& purpose) {
  const bool can_generate = !family.is_encoder && !is_headless(checkpoint);
  if (purpose.kind == Purpose::Kind::generation && !purpose.pooling) {
    if (can_generate) return {};
    fail("{} is a model for embeddings or reranking, and cannot generate text. Use it through 'samovar serve'.",
         checkpoint.path().empty() ? checkpoint.settings().source() : checkpoint.path().string());
  }
  const bool gguf = checkpoint.format() == CheckpointFormat::gguf;
  const Modules modules = gguf ? Modules{} : read_modules(checkpoint);
  PoolingChoice choice{purpose.pooling};
  if (!choice.pooling && gguf) choice.pooling = pooling_in_gguf(checkpoint.settings(), family);
  if (!choice.pooling && modules.pooling_folder)
    choice.pooling = read_pooling_mode(checkpoint, *modules.pooling_folder);
  if (!choice.pooling && can_generate && purpose.kind == Purpose::Kind::model_default) return {};

  if (!choice.pooling && checkpoint.find(gguf ? "cls.output.weight" : "classifier.weight") != nullptr)
    choice.pooling = Pooling::rank;
  if (!choice.pooling) {
    choice.pooling = family.is_encoder ? Pooling::mean : Pooling::last;
    choice.notes.push_back(fmt::format("The model does not say how to pool, so it is '{}'. Set it with {}.",
                                       family.is_encoder ? "mean" : "last", remedy("--pooling", "'pooling'")));
  }
  if (modules.unknown) {
    fail("{} has a module '{:.80}', which is not supported. samovar has Transformer, Pooling and Normalize.",
         modules.source, *modules.unknown);
  }
  if (!family.is_encoder && choice.pooling == Pooling::rank) {
    fail("{} is a decoder, and pooling by 'rank' is not supported for those. Rerank with a BERT cross-encoder.",
         checkpoint.settings().source());
  }
  check_preprocessing(checkpoint, choice.notes);
  return choice;
}

}  // namespace samovar
