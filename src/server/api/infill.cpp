#include "server/api/infill.h"

#include <algorithm>

namespace samovar::server {
namespace {

// By the id that GGUF metadata gives it, or else by one of its usual names.
std::optional<TokenId> infill_token(const Model& model, std::string_view role,
                                    std::initializer_list<std::string_view> names) {
  const auto id = model.checkpoint().settings().integer(fmt::format("tokenizer.ggml.fim_{}_token_id", role));
  if (id && static_cast<size_t>(*id) < model.tokenizer().size()) return id_at<TokenId>(*id);
  for (size_t i = model.tokenizer().size(); i-- > 0;) {
    if (std::ranges::count(names, model.tokenizer().piece(id_at<TokenId>(i))) > 0) return id_at<TokenId>(i);
  }
  return {};
}

}  // namespace

void order_infill(const Infill& infill, const ServedModel& served, Order& order) {
  const Model& model = served.model();
  const auto prefix = infill_token(
      model, "pre", {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>", " <PRE>", "<|code_prefix|>"});
  const auto suffix = infill_token(
      model, "suf", {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", " <SUF>", "<|code_suffix|>"});
  const auto middle = infill_token(
      model, "mid", {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", " <MID>", "<|code_middle|>"});
  if (!prefix || !suffix || !middle)
    fail("This model has no tokens for filling in the middle. Use a code model that has.");
  const auto repository = infill_token(model, "rep", {"<|repo_name|>", "<|fim_repo|>", "<fim_repo>", "<reponame>"});
  const auto file = infill_token(model, "sep", {"<|file_sep|>", "<file_sep>"});
  const auto padding = infill_token(model, "pad", {"<|fim_pad|>", "<fim_pad>", "<fim-pad>", " <EOT>"});

  std::vector<TokenId> tokens = model.tokenizer().encode_chat({});  // a BOS, if the model wants one
  const auto append = [&](std::optional<TokenId> marker, const std::string& text) {
    if (marker) tokens.push_back(*marker);
    const std::vector<TokenId> more = model.tokenizer().encode(text, {.add_special = false, .parse_special = false});
    tokens.insert(tokens.end(), more.begin(), more.end());
  };
  if (repository && file) append(repository, "project\n");
  for (const Infill::File& other : infill.other_files)
    append(file, (file ? other.name + "\n" : "") + other.text + "\n");
  if (file) append(file, "file\n");
  append(prefix, infill.prefix);
  append(suffix, infill.suffix);
  tokens.push_back(*middle);
  order.input = std::vector<TextPrompt>{{std::move(tokens), infill.prefix}};
  for (const std::optional<TokenId> end : {repository, file, padding}) {
    if (end) order.request.stop_tokens.push_back(*end);
  }
}

}  // namespace samovar::server
