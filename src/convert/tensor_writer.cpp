#include "convert/tensor_writer.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "convert/file_type.h"
#include "convert/gguf_source.h"
#include "formats/block_codecs.h"

namespace samovar {
namespace {

constexpr size_t kWeightsAtOnce = 4 * kMiB;
constexpr size_t kWeightsInTask = 16 * kKiB;
constexpr float kLargestF16 = 65504;

size_t matrix_count(const GgufTensor& tensor) { return tensor.shape.size() == 3 ? tensor.shape.front() : 1; }

// One for each matrix of the tensor if that says it all, or else one for each row. Empty if it has none.
std::vector<float> stored_scales(const GgufTensor& tensor) {
  std::vector<float> by_row;
  if (std::ranges::all_of(tensor.parts, [](const Weight& part) { return part.scale_count() == 0; })) return by_row;
  for (const Weight& part : tensor.parts) {
    for (size_t row = 0; row < part.rows; ++row) by_row.push_back(part.scale_count() > 0 ? part.scale(row, 0) : 1);
  }
  std::vector<float> by_matrix;
  const size_t rows = by_row.size() / matrix_count(tensor);
  for (size_t row = 0; row < by_row.size(); ++row) {
    if (row % rows == 0) by_matrix.push_back(by_row[row]);
    if (by_row[row] != by_matrix.back()) return by_row;
  }
  return by_matrix;
}

// A power of two, so that dividing by it rounds nothing.
float fp8_scale_for(float largest) {
  constexpr float kSmallestScale = 0x1p-100F;
  return std::exp2(std::ceil(std::log2(std::max(largest / kLargestF8, kSmallestScale))));
}

void check_range(const Conversion& conversion, const Weight& part, float largest) {
  if (!std::isfinite(largest)) {
    fail("{}: tensor {} holds a NaN or an infinity. The model is damaged; download it again.", part.tensor->file,
         part.tensor->name);
  }
  // Blocks have their scales in f16 too.
  const BlockType type = conversion.head.type;
  if (largest > kLargestF16 && !conversion.copies && (type == BlockType::f16 || format_of(type).weights > 1)) {
    fail("{}: tensor {} holds a weight of {:g}, which is too large for {}. Use --type bf16.", part.tensor->file,
         part.tensor->name, largest, format_of(type).name);
  }
}

}  // namespace

Conversion::Conversion(GgufTensor tensor, BlockType type)
    : source(std::move(tensor)),
      head{source.name, source.shape, type},
      copies(source.use != GgufTensor::Use::floats && is_stored_as(source, type)) {
  if (copies) copied_scales = stored_scales(source);
  const size_t count = !copies && type == BlockType::f8_e4m3 ? matrix_count(source) : copied_scales.size();
  if (count > 0) scale_head = {scale_name_of(source.name), {count}};
}

TensorWriter::TensorWriter(const Checkpoint& source, PendingFile& file, uint64_t alignment, size_t thread_count,
                           uint64_t weight_count)
    : source_(source),
      file_(file),
      alignment_(alignment),
      team_(thread_count),
      members_(thread_count),
      progress_("Converting weights", weight_count, Progress::Unit::count) {
  progress_.update(0);
}

// Magnitudes are in the order of their bits, with the NaNs last.
void TensorWriter::Member::read(const Weight& part, size_t index) {
  reader.decode(part, index, row);
  uint32_t bits = std::bit_cast<uint32_t>(largest);
  for (const float weight : row) bits = std::max(bits, std::bit_cast<uint32_t>(std::abs(weight)));
  largest = std::bit_cast<float>(std::min(bits, std::bit_cast<uint32_t>(INFINITY)));
}

float TensorWriter::take_largest() {
  float largest = 0;
  for (Member& member : members_) largest = std::max(largest, std::exchange(member.largest, 0));
  return largest;
}

// Calls each_row(member, row, first) on the team for a run of rows from `first` on, then after_rows(count), and so on.
template <class EachRow, class AfterRows>
void TensorWriter::for_rows(const Weight& part, EachRow each_row, AfterRows after_rows) {
  for (Member& member : members_) member.row.resize(part.columns);
  const size_t rows_at_once = divide_up(kWeightsAtOnce, part.columns);
  const size_t task_rows = divide_up(kWeightsInTask, part.columns);
  for (size_t first = 0; first < part.rows; first += rows_at_once) {
    const size_t count = std::min(rows_at_once, part.rows - first);
    team_.for_each(divide_up(count, task_rows), [&](size_t member, size_t task) {
      for (size_t i = task * task_rows; i < std::min(count, (task + 1) * task_rows); ++i) {
        each_row(members_[member], first + i, first);
      }
    });
    after_rows(count);
    source_.release(part.tensor->data);
  }
}

std::vector<float> TensorWriter::fp8_scales(const Conversion& conversion) {
  std::vector<float> by_row;
  for (const Weight& part : conversion.source.parts) {
    const size_t before = by_row.size();
    by_row.resize(before + part.rows);
    const auto measure = [&](Member& member, size_t row, size_t /*first*/) {
      member.read(part, row);
      by_row[before + row] = std::exchange(member.largest, 0);
    };
    for_rows(part, measure, [](size_t /*count*/) {});
  }
  std::vector<float> scales(matrix_count(conversion.source));
  const size_t rows = by_row.size() / scales.size();
  for (size_t i = 0; i < scales.size(); ++i) {
    scales[i] = fp8_scale_for(std::ranges::max(std::span(by_row).subspan(i * rows, rows)));
  }
  return scales;
}

// The part starts at `first_row` of its tensor, whose matrices are to be divided by `scales` if there are any.
void TensorWriter::write_part(const Conversion& conversion, const Weight& part, std::span<const float> scales,
                              size_t first_row) {
  const size_t row_bytes = format_of(conversion.head.type).row_bytes(part.columns);
  blocks_.resize(std::max(blocks_.size(), std::min(part.rows, divide_up(kWeightsAtOnce, part.columns)) * row_bytes));
  const auto encode = [&](Member& member, size_t row, size_t first) {
    const auto place = std::span(blocks_).subspan((row - first) * row_bytes, row_bytes);
    member.read(part, row);
    if (conversion.copies) {
      std::ranges::copy(member.reader.blocks(part, row), place.begin());
      return;
    }
    if (!scales.empty()) {
      const float inverse =
          1 / scales[(first_row + row) * part.columns * scales.size() / conversion.head.weight_count()];
      for (float& weight : member.row) weight *= inverse;
    }
    encode_blocks(conversion.head.type, member.row, place);
  };
  for_rows(part, encode, [&](size_t count) {
    check_range(conversion, part, take_largest());
    file_.append(std::span(blocks_).first(count * row_bytes));
    progress_.update(weights_done_ += count * part.columns);
  });
}

void TensorWriter::write_floats(std::span<const float> values) {
  file_.append(std::as_bytes(values));
  progress_.update(weights_done_ += values.size());
}

void TensorWriter::write(const Conversion& conversion) {
  const uint64_t start = file_.size();
  const std::vector<float> scales =
      conversion.scale_head && !conversion.copies ? fp8_scales(conversion) : conversion.copied_scales;
  size_t first_row = 0;
  for (const Weight& part : conversion.source.parts) {
    write_part(conversion, part, scales, first_row);
    first_row += part.rows;
  }
  write_floats(conversion.source.computed);
  ensure(file_.size() - start == conversion.head.size(), "a tensor's parts fill its shape");
  file_.pad_to_multiple_of(alignment_);
  write_floats(scales);
  file_.pad_to_multiple_of(alignment_);
}

}  // namespace samovar
