#include "library/handles.h"

#include "library/arguments.h"

namespace samovar::library {
namespace {

constexpr size_t kUsualParallel = 16;
constexpr size_t kMostAtOnce = 1024;  // threads, and requests

size_t count_or(size_t count, size_t usual, size_t most, std::string_view name) {
  if (count > most) refuse("'{}' is {}, and may be at most {}.", name, count, most);
  return count == 0 ? usual : count;
}

BlockType quantized_type(std::string_view name) {
  if (name != "q8_0" && name != "q4_0") refuse("'quantize' must be q8_0 or q4_0, not '{}'.", name);
  return name == "q8_0" ? BlockType::q8_0 : BlockType::q4_0;
}

Pooling pooling_named(std::string_view name) {
  if (name == "mean") return Pooling::mean;
  if (name == "cls") return Pooling::cls;
  if (name != "last") refuse("'pooling' must be mean, cls or last, not '{}'.", name);
  return Pooling::last;
}

ModelOptions model_options_of(const samovar_model_options& given) {
  ModelOptions options{.purpose = {}};
  options.thread_count = count_or(given.threads, options.thread_count, kMostAtOnce, "threads");
  options.parallel = count_or(given.parallel, kUsualParallel, kMostAtOnce, "parallel");
  if (given.context > 0) options.memory.context = count_or(given.context, 0, INT32_MAX, "context");
  if (given.memory > 0) options.memory.budget = given.memory;
  if (given.quantize != nullptr) options.quantize = quantized_type(given.quantize);
  if (given.pooling != nullptr) options.purpose.pooling = pooling_named(given.pooling);
  if (given.device != nullptr) options.device.name = given.device;
  if (given.gpu_layers > 0) options.device.layers = given.gpu_layers;
  options.ignores_unknown = given.ignore_unknown != 0;
  blaming_arguments([&] {
    if (given.key_type != nullptr) options.cache.key_type = cache_type_named(given.key_type);
    if (given.value_type != nullptr) options.cache.value_type = cache_type_named(given.value_type);
  });
  return options;
}

std::optional<Prompter> prompter_for(const Model& model, const char* template_file) {
  if (!model.pooling()) {
    using File = std::optional<std::filesystem::path>;
    return Prompter(ChatTemplate::load(model.checkpoint(), template_file == nullptr ? File() : File(template_file)));
  }
  if (model.pooling() == Pooling::rank) fail("This model reranks, which only 'samovar serve' offers.");
  if (template_file != nullptr) refuse("A model that embeds has no use for 'chat_template_file'. Leave it NULL.");
  return std::nullopt;
}

}  // namespace
}  // namespace samovar::library

samovar_model::samovar_model(const char* path, const samovar_model_options& options)
    : model(path, samovar::library::model_options_of(options)),
      prompter(samovar::library::prompter_for(model, options.chat_template_file)),
      usual_request(model.make_request({})),
      engine(model.start()) {}

void samovar_model::check_length(std::span<const samovar::TokenId> tokens, std::string_view name) const {
  if (tokens.empty()) samovar::library::refuse("'{}' has no tokens. Give it some text.", name);
  if (tokens.size() <= model.context()) return;
  throw samovar::library::Refusal(
      SAMOVAR_TEXT_TOO_LONG,
      fmt::format("'{}' has {} tokens, but the context holds {}. Shorten it{}.", name, tokens.size(), model.context(),
                  model.context_is_at_limit() ? "" : ", or load the model with a larger 'context'"));
}
