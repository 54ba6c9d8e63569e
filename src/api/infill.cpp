#include "api/infill.h"

#include <algorithm>

#include "base/sizes.h"
#include "base/utf8.h"

namespace samovar {
namespace {

constexpr size_t kUsualInfillReply = 256;  // tokens reserved for a reply that has no limit
constexpr size_t kCutsPerContext = 32;

// Finds a special token by the id in the GGUF metadata, or else by one of its usual names.
std::optional<TokenId> infill_token(const Model& model, std::string_view role,
                                    std::initializer_list<std::string_view> names) {
  const auto id = model.checkpoint().settings().integer(fmt::format("tokenizer.ggml.fim_{}_token_id", role));
  if (id && static_cast<size_t>(*id) < model.tokenizer().size()) return id_at<TokenId>(*id);
  for (size_t i = model.tokenizer().size(); i-- > 0;) {
    if (std::ranges::count(names, model.tokenizer().piece(id_at<TokenId>(i))) > 0) return id_at<TokenId>(i);
  }
  return {};
}

struct InfillMarkers {
  TokenId prefix;
  TokenId suffix;
  TokenId middle;
  std::optional<TokenId> repository;
  std::optional<TokenId> file;
  std::optional<TokenId> padding;
};

InfillMarkers infill_markers_of(const Model& model) {
  const auto prefix = infill_token(model, "pre",
                                   {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>", "<PRE>",
                                    " <PRE>", "<|code_prefix|>", "<|prefix|>"});
  const auto suffix = infill_token(model, "suf",
                                   {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", "<SUF>",
                                    " <SUF>", "<|code_suffix|>", "<|suffix|>"});
  const auto middle = infill_token(model, "mid",
                                   {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", "<MID>",
                                    " <MID>", "<|code_middle|>", "<|middle|>"});
  if (!prefix || !suffix || !middle)
    fail("This model has no tokens for filling in the middle. Use a code model that has.");
  return {*prefix,
          *suffix,
          *middle,
          infill_token(model, "rep", {"<|repo_name|>", "<|fim_repo|>", "<fim_repo>", "<fim-repo>", "<reponame>"}),
          infill_token(model, "sep", {"<|file_sep|>", "<file_sep>"}),
          infill_token(model, "pad", {"<|fim_pad|>", "<fim_pad>", "<fim-pad>", " <EOT>"})};
}

// A tokenized FIM prompt, in the repository-level layout on which Qwen2.5-Coder and StarCoder 2 were trained.
class InfillPrompt {
 public:
  InfillPrompt(const Infill& infill, const InfillMarkers& markers, const Tokenizer& tokenizer)
      : tokenizer_(tokenizer),
        middle_(markers.middle),
        opening_{tokenizer.encode_chat({})},  // a BOS, if the model wants one
        prefix_{{markers.prefix}, encode(infill.prefix)},
        suffix_{{markers.suffix}, encode(infill.suffix)} {
    if (markers.repository && markers.file) opening_.text = heading(markers.repository, "project");
    for (const Infill::File& file : infill.other_files)
      files_.push_back({heading(markers.file, file.name), encode(file.text + "\n")});
    own_file_.heading = heading(markers.file, "file");
  }

  // Truncates the prompt to `max_tokens`, and returns whether anything was cut. Text is dropped from the start in
  // multiples of `step` tokens, so that the start stays the same while the user types, and the prefix cache still hits.
  bool cut_to(size_t max_tokens, size_t step) {
    const size_t fixed = opening_.size() + own_file_.size() + prefix_.heading.size() + suffix_.heading.size() + 1;
    const size_t room = max_tokens - std::min(max_tokens, fixed);
    const size_t around_cursor = prefix_.text.size() + suffix_.text.size();
    if (around_cursor <= room) return cut_files_to(room - around_cursor, step);

    // The prefix gets three quarters of the room and the suffix one quarter. Each may also use what the other leaves.
    files_.clear();
    keep_start(suffix_.text, std::max(room / 4, room - std::min(room, prefix_.text.size())));
    const size_t left = prefix_.text.size() + suffix_.text.size();
    drop_start(prefix_.text, round_up(left - std::min(left, room), step));
    return true;
  }

  std::vector<TokenId> tokens(bool suffix_first) const {
    Tokens all;
    const auto append = [&all](const Part& part) {
      all.insert(all.end(), part.heading.begin(), part.heading.end());
      all.insert(all.end(), part.text.begin(), part.text.end());
    };
    append(opening_);
    std::ranges::for_each(files_, append);
    append(own_file_);
    append(suffix_first ? suffix_ : prefix_);
    append(suffix_first ? prefix_ : suffix_);
    all.push_back(middle_);
    return all;
  }

 private:
  using Tokens = std::vector<TokenId>;

  struct Part {
    Tokens heading;
    Tokens text;

    size_t size() const { return heading.size() + text.size(); }
  };

  Tokens encode(std::string_view text) const {
    return tokenizer_.encode(text, {.add_special = false, .parse_special = false});
  }

  // Returns the marker and a line with the name, or nothing if the model lacks the marker.
  Tokens heading(std::optional<TokenId> marker, const std::string& name) const {
    if (!marker) return {};
    Tokens heading = encode(name + "\n");
    heading.insert(heading.begin(), *marker);
    return heading;
  }

  bool begins_a_character(TokenId token) const { return character_count(tokenizer_.piece(token).substr(0, 1)) > 0; }

  void drop_start(Tokens& text, size_t count) const {
    count = std::min(count, text.size());
    while (count > 0 && count < text.size() && !begins_a_character(text[count])) ++count;
    text.erase(text.begin(), text.begin() + count);
  }

  void keep_start(Tokens& text, size_t count) const {
    if (count >= text.size()) return;
    while (count > 0 && !begins_a_character(text[count])) --count;
    text.resize(count);
  }

  bool cut_files_to(size_t room, size_t step) {
    size_t total = 0;
    for (const Part& file : files_) total += file.size();
    if (total <= room) return false;
    size_t excess = round_up(total - room, step);
    auto first = files_.begin();
    for (; first != files_.end() && excess > 0 && excess >= first->text.size(); ++first)
      excess -= std::min(excess, first->size());
    if (first != files_.end()) drop_start(first->text, excess);
    files_.erase(files_.begin(), first);
    return true;
  }

  const Tokenizer& tokenizer_;
  TokenId middle_;
  Part opening_;
  std::vector<Part> files_;
  Part own_file_;
  Part prefix_;
  Part suffix_;
};

}  // namespace

void set_infill_prompt(const Infill& infill, const ServedModel& served, GenerationRequest& request) {
  const InfillMarkers markers = infill_markers_of(served.model());
  InfillPrompt prompt(infill, markers, served.tokenizer());
  const size_t context = served.model().context();
  const size_t limit = request.params.max_tokens;
  const size_t reply = std::min(limit == SIZE_MAX ? kUsualInfillReply : limit, context / 2);
  const size_t max_tokens = std::min(infill.may_be_cut ? context - reply : SIZE_MAX, request.prompt_cut.max_tokens);
  const bool is_cut =
      prompt.cut_to(max_tokens, divide_up(std::min(context, request.prompt_cut.max_tokens), kCutsPerContext));
  request.input = std::vector<TextPrompt>{
      {.tokens = prompt.tokens(served.defaults().infills_suffix_first), .text = infill.prefix, .is_cut = is_cut}};
  for (const std::optional<TokenId> end : {markers.repository, markers.file, markers.padding}) {
    if (end) request.params.stop_tokens.push_back(*end);
  }
}

}  // namespace samovar
