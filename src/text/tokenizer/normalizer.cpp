#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/sizes.h"
#include "base/utf8.h"
#include "text/tokenizer/characters.h"
#include "text/tokenizer/message_marks.h"

namespace samovar {
namespace {

// The limit on how many times longer normalization may make a text. NFKD, the worst of the real steps, reaches 11.
constexpr size_t kMaxGrowth = 32;

// Copies a text while replacing some of its ranges, which must be given from left to right. A replacement counts as
// message text if the range that it replaces overlaps a message.
class Rewriter {
 public:
  Rewriter(const MarkedText& source, size_t size_limit) : source_(source), size_limit_(size_limit) {}

  std::string_view text() const { return source_.text; }

  void replace(ByteRange range, std::string_view content) {
    if (part_of(text(), range) == content) return;
    append_part(result_, source_, {copied_, range.begin});
    append_text(result_, content, touches_message(source_, range));
    copied_ = range.end;
    if (result_.text.size() > size_limit_) {
      fail("The tokenizer's normalizer makes the text more than {} long. Shorten the text, or repair tokenizer.json.",
           format_bytes(size_limit_));
    }
  }

  MarkedText finish() {
    append_part(result_, source_, {copied_, text().size()});
    return std::move(result_);
  }

 private:
  const MarkedText& source_;
  size_t size_limit_;
  MarkedText result_;
  size_t copied_ = 0;
};

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

bool is_combining_mark(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC || category == UTF8PROC_CATEGORY_ME;
}

// Whether normalization may reorder the character, or compose it with the one before it.
bool combines_with_previous(int32_t code) {
  const bool hangul_vowel_or_tail = (code >= 0x1161 && code <= 0x1175) || (code >= 0x11A8 && code <= 0x11C2);
  return hangul_vowel_or_tail || is_combining_mark(code);
}

// Unicode's canonical ordering of combining marks. utf8proc's own takes quadratic time on a long run of them.
void sort_combining_marks(std::vector<int32_t>& codes) {
  const auto is_starter = [](int32_t code) { return combining_class(code) == 0; };
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::find_if(run, codes.end(), is_starter);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = std::find_if_not(end, codes.end(), is_starter);
  }
}

// Normalizes one cluster at a time: a base character and the characters that combine with it. No normalization form
// works across a cluster boundary.
void rewrite(Rewriter& rewriter, Normalizer::UnicodeForm form) {
  const std::string_view text = rewriter.text();
  std::vector<int32_t> cluster;
  size_t cluster_begin = 0;
  const auto finish_cluster = [&](size_t end) {
    if (!cluster.empty() && end - cluster_begin > 1) {
      sort_combining_marks(cluster);
      constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
      if (form.compose) cluster.resize(utf8proc_normalize_utf32(cluster.data(), std::ssize(cluster), kCompose));
      std::string normal;
      for (const int32_t code : cluster) append_utf8(normal, code);
      rewriter.replace({cluster_begin, end}, normal);
    }
    cluster.clear();
    cluster_begin = end;
  };

  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (form.compatibility ? UTF8PROC_COMPAT : 0));
  std::array<int32_t, 32> parts{};  // the longest decomposition has 18 code points
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = first_character(text.substr(at));
    if (character.state == Utf8Character::State::whole) {
      const auto count = utf8proc_decompose_char(character.code, parts.data(), parts.size(), options, nullptr);
      if (cluster.empty() || !combines_with_previous(parts[0])) finish_cluster(at);
      cluster.insert(cluster.end(), parts.begin(), parts.begin() + count);
    } else {
      finish_cluster(at);
    }
    at += character.size;
  }
  finish_cluster(text.size());
}

void rewrite(Rewriter& rewriter, const Normalizer::Replace& step) {
  step.pattern.for_each_match(rewriter.text(), [&](ByteRange match) { rewriter.replace(match, step.content); });
}

void rewrite(Rewriter& rewriter, const Normalizer::Prepend& step) {
  if (!rewriter.text().empty()) rewriter.replace({0, 0}, step.content);
}

void rewrite(Rewriter& rewriter, Normalizer::Strip step) {
  const std::string_view text = rewriter.text();
  const size_t left = step.left ? leading_space(text) : 0;
  const size_t right = step.right ? trailing_space(text.substr(left)) : 0;
  rewriter.replace({0, left}, "");
  rewriter.replace({text.size() - right, text.size()}, "");
}

void apply_longest_rules(Rewriter& rewriter, const Charsmap& charsmap) {
  const std::string_view text = rewriter.text();
  for (size_t at = 0; at < text.size();) {
    const auto rule = charsmap.longest_rule(text.substr(at));
    if (rule) rewriter.replace({at, at + rule->size}, rule->replacement);
    at += rule ? rule->size : first_character(text.substr(at)).size;
  }
}

// Follows Hugging Face's Precompiled: a grapheme cluster of up to 5 bytes is replaced whole by the shortest rule that
// matches its start. Any other cluster is normalized character by character.
void apply_rules_by_grapheme(Rewriter& rewriter, const Charsmap& charsmap) {
  constexpr size_t kLongestShortCluster = 5;
  const std::string_view text = rewriter.text();
  const auto replace_whole = [&](ByteRange range) {
    const auto rule = charsmap.shortest_rule(part_of(text, range));
    if (rule) rewriter.replace(range, rule->replacement);
    return rule.has_value();
  };
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = begin + first_grapheme(text.substr(begin)).size();
    if (end - begin <= kLongestShortCluster && replace_whole({begin, end})) continue;
    for (size_t at = begin; at < end;) {
      const size_t size = first_character(text.substr(at)).size;
      replace_whole({at, at + size});
      at += size;
    }
  }
}

void rewrite(Rewriter& rewriter, const Normalizer::Precompiled& step) {
  if (step.by_grapheme) return apply_rules_by_grapheme(rewriter, step.charsmap);
  apply_longest_rules(rewriter, step.charsmap);
}

bool is_invisible(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_CO ||
         code == kReplacementCharacter;
}

// Whether the character is in one of the Unicode blocks that BERT's handle_chinese_chars covers.
bool is_ideograph(char32_t code) {
  constexpr std::array<std::array<char32_t, 2>, 7> kBlocks{{{0x3400, 0x4DBF},
                                                            {0x4E00, 0x9FFF},
                                                            {0xF900, 0xFAFF},
                                                            {0x20000, 0x2A6DF},
                                                            {0x2A700, 0x2B81F},
                                                            {0x2B920, 0x2CEAF},
                                                            {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(kBlocks, [&](const auto& block) { return code >= block[0] && code <= block[1]; });
}

std::string replacement_of(char32_t code, Normalizer::EachCharacter step) {
  using Step = Normalizer::EachCharacter;
  std::string text;
  append_utf8(text, step == Step::lowercase ? utf8proc_tolower(code) : code);
  switch (step) {
    case Step::lowercase:
      return code == U'\u0130' ? "i\u0307" : text;  // the only letter whose lower case is two characters
    case Step::drop_combining_marks:
      return is_combining_mark(code) ? "" : text;
    case Step::drop_nonspacing_marks:
      return utf8proc_category(code) == UTF8PROC_CATEGORY_MN ? "" : text;
    case Step::clean:
      return is_invisible(code) ? "" : is_space(code) ? " " : text;
    case Step::put_spaces_around_ideographs:
      return is_ideograph(code) ? ' ' + text + ' ' : text;
  }
  return text;
}

void rewrite(Rewriter& rewriter, Normalizer::EachCharacter step) {
  const std::string_view text = rewriter.text();
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = first_character(text.substr(at));
    if (character.state == Utf8Character::State::whole) {
      rewriter.replace({at, at + character.size}, replacement_of(character.code, step));
    }
    at += character.size;
  }
}

}  // namespace

void Normalizer::add_bert_steps(BertOptions options) {
  if (options.clean) steps.emplace_back(EachCharacter::clean);
  if (options.separate_ideographs) steps.emplace_back(EachCharacter::put_spaces_around_ideographs);
  if (options.strip_accents) {
    steps.emplace_back(UnicodeForm{});
    steps.emplace_back(EachCharacter::drop_nonspacing_marks);
  }
  if (options.lowercase) steps.emplace_back(EachCharacter::lowercase);
}

MarkedText Normalizer::apply(MarkedText text) const {
  const size_t size_limit = std::min(kMaxGrowth * text.text.size() + kKiB, kGiB / 4);
  for (const Step& step : steps) {
    Rewriter rewriter(text, size_limit);
    std::visit([&](const auto& settings) { rewrite(rewriter, settings); }, step);
    text = rewriter.finish();
  }
  return text;
}

}  // namespace samovar
