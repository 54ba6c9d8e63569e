#include "convert/tensor_writer.h"

#include <algorithm>
#include <cmath>

#include "convert/file_type.h"
#include "convert/gguf_source.h"
#include "formats/block_codecs.h"

namespace samovar {
namespace {

constexpr float kLargestF16 = 65504;

size_t matrix_count(const GgufTensor& tensor) { return tensor.shape.size() == 3 ? tensor.shape.front() : 1; }

// The source's scales: one per matrix (expert) if all its rows share it, and otherwise one per row. Empty if the source
// has none.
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

// The scale is a power of two, so that dividing by it is exact.
float fp8_scale_for(float largest) {
  constexpr float kSmallestScale = 0x1p-100F;
  return std::exp2(std::ceil(std::log2(std::max(largest / kLargestF8, kSmallestScale))));
}

void check_range(const Conversion& conversion, const Weight& part, float largest) {
  // Quantized blocks store their scales in F16, so F16's range limits them too.
  const BlockType type = conversion.info.type;
  if (largest > kLargestF16 && !conversion.copies && (type == BlockType::f16 || format_of(type).weights > 1)) {
    fail("{}: tensor {} holds a weight of {:g}, which is too large for {}. Use --type bf16.", part.tensor->file,
         part.tensor->name, largest, format_of(type).name);
  }
}

}  // namespace

Conversion::Conversion(GgufTensor tensor, BlockType type)
    : source(std::move(tensor)),
      info{source.name, source.shape, type},
      copies(source.use != GgufTensor::Use::floats && is_stored_as(source, type)) {
  if (copies) copied_scales = stored_scales(source);
  const size_t count = !copies && type == BlockType::f8_e4m3 ? matrix_count(source) : copied_scales.size();
  if (count > 0) scale_info = {scale_name_of(source.name), {count}};
}

TensorWriter::TensorWriter(TensorReader& reader, PendingFile& file, uint64_t alignment, uint64_t file_size)
    : reader_(reader), file_(file), alignment_(alignment), progress_("Writing", file_size, Progress::Unit::bytes) {
  progress_.update(file.position());
}

std::vector<float> TensorWriter::fp8_scales(const GgufTensor& tensor) {
  const std::vector<TensorReader::RowStats> rows = reader_.measure(tensor);
  std::vector<float> scales(matrix_count(tensor));
  for (size_t row = 0; row < rows.size(); ++row) {
    float& scale = scales[row * scales.size() / rows.size()];
    scale = std::max(scale, fp8_scale_for(rows[row].largest));
  }
  return scales;
}

// The part starts at row `first_row` of its tensor. Unless the blocks are copied, each matrix is divided by its entry
// in `scales`, if there are any.
void TensorWriter::write_part(const Conversion& conversion, const Weight& part, std::span<const float> scales,
                              size_t first_row) {
  const size_t row_bytes = format_of(conversion.info.type).row_bytes(part.columns);
  const size_t tensor_rows = conversion.info.weight_count() / part.columns;
  const size_t chunk_rows = TensorReader::rows_in_chunk(part);
  blocks_.resize(std::max(blocks_.size(), chunk_rows * row_bytes));
  const auto quantize_row = [&](const TensorReader::Row& row) {
    const auto destination = std::span(blocks_).subspan(row.index % chunk_rows * row_bytes, row_bytes);
    if (conversion.copies) {
      std::ranges::copy(row.reader.blocks(part, row.index), destination.begin());
      return;
    }
    if (!scales.empty()) {
      const float inverse = 1 / scales[(first_row + row.index) * scales.size() / tensor_rows];
      for (float& weight : row.weights) weight *= inverse;
    }
    quantize_blocks(conversion.info.type, row.weights, destination);
  };
  reader_.read(part, quantize_row, [&](const TensorReader::Chunk& chunk) {
    check_range(conversion, part, chunk.largest);
    file_.append(std::span(blocks_).first(chunk.row_count * row_bytes));
    progress_.update(file_.position());
  });
}

void TensorWriter::write(const Conversion& conversion) {
  const uint64_t start = file_.position();
  const std::vector<float> scales =
      conversion.scale_info && !conversion.copies ? fp8_scales(conversion.source) : conversion.copied_scales;
  size_t first_row = 0;
  for (const Weight& part : conversion.source.parts) {
    write_part(conversion, part, scales, first_row);
    first_row += part.rows;
  }
  file_.append(std::as_bytes(std::span(conversion.source.computed)));
  ensure(file_.position() - start == conversion.info.size(), "a tensor's parts fill its shape");
  file_.pad_to_multiple_of(alignment_);
  file_.append(std::as_bytes(std::span(scales)));
  file_.pad_to_multiple_of(alignment_);
  progress_.update(file_.position());
}

}  // namespace samovar
