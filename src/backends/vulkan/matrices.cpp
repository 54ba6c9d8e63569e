#include "backends/vulkan/matrices.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "formats/codebooks.h"

namespace samovar::vulkan {
namespace {

constexpr size_t kWord = sizeof(uint);
constexpr size_t kFloatUnit = 8;

size_t factor_bytes(BlockType type) { return is_quantized(type) ? format_of(type).bytes % kWord : 0; }

std::vector<uint> tables_from(const Levels& levels, const Codebook* book = nullptr) {
  std::vector<uint> words;
  const auto level = [&](size_t nibble) { return uint{static_cast<uint8_t>(levels.of[nibble])}; };
  for (size_t pair = 0; pair < kLevelPairs; ++pair) words.push_back(level(pair % 16) | level(pair / 16) << 16);
  if (book != nullptr) words.insert(words.end(), std::begin(book->entries), std::end(book->entries));
  return words;
}

}  // namespace

bool is_quantized(BlockType type) { return format_of(type).weights > 1; }

bool has_shaders(BlockType type) {
  constexpr std::array kWithout{BlockType::iq1_s, BlockType::iq1_m, BlockType::q1_0,
                                BlockType::q2_0,  BlockType::tq1_0, BlockType::tq2_0};
  return std::ranges::count(kWithout, type) == 0;
}

size_t block_words(BlockType type) { return format_of(type).bytes / kWord; }

MatrixLayout lay_out(const Weight& weight, bool has_bias, size_t piece_bytes) {
  const BlockFormat& format = format_of(weight.type);
  const size_t blocks = weight.columns / format.weights;
  const size_t factors_at = is_quantized(weight.type) ? blocks * block_words(weight.type)
                                                      : round_up(blocks, kFloatUnit) * format.bytes / kWord;
  const size_t scales_at = factors_at + divide_up(blocks * factor_bytes(weight.type), kWord);
  const size_t bias_at = scales_at + weight.scale_count();
  MatrixLayout layout{.rows = narrow(weight.rows),
                      .columns = narrow(weight.columns),
                      .row_words = narrow(bias_at + flag(has_bias)),
                      .factors_at = narrow(factors_at),
                      .scales_at = narrow(scales_at),
                      .scale_columns = narrow(weight.scale_count() > 1 ? weight.scales->tile_columns : weight.columns),
                      .bias_at = narrow(has_bias ? bias_at : 0)};
  const size_t panels = std::clamp<size_t>(piece_bytes / panel_bytes(layout), 1, divide_up(weight.rows, kPanelRows));
  layout.piece_rows = narrow(panels * kPanelRows);
  layout.piece_count = narrow(divide_up(weight.rows, layout.piece_rows));
  return layout;
}

size_t panels_in_piece(const MatrixLayout& layout, size_t piece) {
  return divide_up(std::min<size_t>(layout.piece_rows, layout.rows - piece * layout.piece_rows), kPanelRows);
}

void PanelPacker::read_blocks(const Weight& weight, size_t row, const MatrixLayout& layout) {
  const std::span<const std::byte> stored = reader_.blocks(weight, row);
  std::byte* body = std::as_writable_bytes(std::span(row_)).data();
  const size_t factor_size = factor_bytes(weight.type);
  if (factor_size == 0) return static_cast<void>(std::ranges::copy(stored, body));

  const size_t body_size = block_words(weight.type) * kWord;
  const bool factor_is_last = has_scale_last(weight.type);
  std::byte* factor = body + layout.factors_at * kWord;
  for (size_t block = 0; block < stored.size(); block += body_size + factor_size) {
    body = std::copy_n(&stored[block + (factor_is_last ? 0 : factor_size)], body_size, body);
    factor = std::copy_n(&stored[block + (factor_is_last ? body_size : 0)], factor_size, factor);
  }
}

void PanelPacker::pack(const Plan& plan, const Projection& projection, const MatrixLayout& layout, size_t panel,
                       std::span<std::byte> out) {
  const Weight& weight = plan[projection.matrix];
  for (size_t lane = 0; lane < kPanelRows; ++lane) {
    const size_t row = std::min(panel * kPanelRows + lane, weight.rows - 1);
    row_.assign(layout.row_words, 0);
    read_blocks(weight, row, layout);
    for (size_t i = 0; i < weight.scale_count(); ++i)
      row_[layout.scales_at + i] = std::bit_cast<uint>(weight.scale(row, i));
    if (projection.bias) {
      float bias = 0;
      reader_.decode(plan[*projection.bias], row, {&bias, 1});
      row_[layout.bias_at] = std::bit_cast<uint>(bias);
    }
    for (size_t i = 0; i < row_.size(); ++i) std::memcpy(&out[(i * kPanelRows + lane) * kWord], &row_[i], kWord);
  }
}

std::vector<uint> tables_of(BlockType type) {
  switch (type) {
    case BlockType::iq4_nl:
    case BlockType::iq4_xs:
      return tables_from(kIq4Levels);
    case BlockType::mxfp4:
    case BlockType::nvfp4:
      return tables_from(kTwiceFp4Levels);
    case BlockType::iq2_xxs:
      return tables_from(kIq2Levels, &kIq2XxsBook);
    case BlockType::iq2_xs:
      return tables_from(kIq2Levels, &kIq2XsBook);
    case BlockType::iq2_s:
      return tables_from(kIq2Levels, &kIq2SBook);
    case BlockType::iq3_xxs:
      return tables_from(kIq3XxsLevels, &kIq3XxsBook);
    case BlockType::iq3_s:
      return tables_from(kIq3SLevels, &kIq3SBook);
    default:
      return {};
  }
}

}  // namespace samovar::vulkan
