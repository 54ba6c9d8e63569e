#include "backends/gpu/builder.h"

#include <algorithm>

#include "backends/gpu/communicator.h"
#include "backends/gpu/kernels.h"
#include "backends/gpu/step_tables.h"
#include "base/overloaded.h"

namespace samovar::gpu {
namespace {

size_t float_bytes(size_t rows, size_t width) { return rows * float_row_bytes(width); }
size_t quantized_bytes(size_t rows, size_t width) { return rows * quantized_row_bytes(width); }

}  // namespace

std::vector<Binding> Target::bindings(std::initializer_list<Binding> more) const {
  std::vector<Binding> all{written(floats), written(quantized), {addends}};
  all.insert(all.end(), more);
  return all;
}

size_t Target::row_bytes() const {
  return float_bytes(epilogue.adds + 1 - epilogue.skips_floats, epilogue.width) +
         quantized_bytes(epilogue.quantizes, epilogue.width);
}

Builder::Builder(const Plan& model, const BackendLimits& step_limits, const GpuOptions& gpu_options)
    : plan(model),
      limits(step_limits),
      options(gpu_options),
      kernels(options.driver->kernels()),
      partition_(options.partition ? *options.partition : whole_partition(plan)),
      rows_(rows_needed(plan)),
      liveness_(plan, partition_),
      values_(plan.ops.size()) {}

Program Builder::build() && {
  program.layer_count = plan.layer_count;
  program.staging_width = partition_.staging_width;
  program.communicator = options.communicator.get();
  add_step_buffers();
  for (size_t i = 0; i < plan.kv_caches.size(); ++i) {
    const Group group = limits.group_of(plan.kv_caches[i]);
    std::optional<KvCacheLayout>& layout = program.kv_caches.emplace_back();
    if (const std::optional<KvCacheId> viewed = plan.kv_caches[i].view_of) {
      layout = program.kv_caches[index_of(*viewed)];
    } else if (partition_.holds_kv_cache[i]) {
      layout = kernels.lay_out(plan.kv_caches[i], group, program.page_bytes[group]);
    }
  }
  for (const GraphSplit& split : partition_.splits) {
    for (size_t i = split.begin; i < split.end; ++i) note_wanted_forms(plan.ops[i]);
    for (const BoundaryTensor& output : split.outputs) values_[index_of(output.value)].wants_floats = true;
  }
  for (const GraphSplit& split : partition_.splits) add_split(split);
  return std::move(program);
}

void Builder::add_step_buffers() {
  for (size_t i = 0; i <= index_of(BufferId::pages); ++i) {
    program.buffers.push_back({StepTables::max_bytes(id_at<BufferId>(i), plan, limits)});
    step_table_bytes_ += round_up(program.buffers.back().bytes, kTransferAlignment);
  }
}

// Notes in which form the op reads each input: quantized for a quantized matrix, and as floats for everything else.
void Builder::note_wanted_forms(const Op& op) {
  const auto* linear = std::get_if<ops::Linear>(&op.kind);
  if (const auto* moe = std::get_if<ops::Moe>(&op.kind)) linear = &moe->experts.front().up;
  for (size_t i = linear == nullptr ? 0 : 1; i < op.inputs.size(); ++i)
    values_[index_of(op.inputs[i])].wants_floats = true;
  if (linear == nullptr) return;
  ValueBuffers& input = values_[index_of(op.inputs.front())];
  for (const Projection& projection : {linear->projection, linear->multiplier.value_or(linear->projection)}) {
    if (is_quantized(plan[projection.matrix].type)) {
      input.wants_quantized = true;
    } else {
      input.wants_floats = true;
    }
  }
}

bool Builder::embeds_on_host(const ops::Embed& embed) const {
  const auto* head = std::get_if<ops::Linear>(&plan.output_op().kind);
  const bool is_tied =
      partition_.gives_logits && head != nullptr && head->projection.matrix == embed.table && !head->projection.bias;
  return (options.keeps_embeddings_on_host && !is_tied) || kernels.why_unreadable(plan[embed.table]);
}

void Builder::add_split(const GraphSplit& split) {
  split_ = &split;
  current_ = split.begin;
  DeviceSplit& made = program.splits.emplace_back();
  for (const BoundaryTensor& input : split.inputs) upload(input.value, input);
  for (; current_ < split.end; ++current_) add_uploads();
  for (current_ = split.begin; current_ < split.end; ++current_) {
    if (limits.rows > kMaxGridSize) mark_unsupported(fmt::format("a step may have {} tokens", limits.rows));
    if (!std::exchange(next_is_fused_, false)) lower_op();
    end_op();
  }
  if (plan.ends_pass(split.end - 1)) download_outputs(split.pass);
  for (const BoundaryTensor& output : split.outputs) {
    made.downloads.push_back(
        {*values_[index_of(output.value)].floats, plan[output.value].width, count_index_of(output.value), output});
    if (!liveness_.is_read_after(output.value, split.end - 1)) release(output.value);
  }
  measure_transfers(made);
}

void Builder::download_outputs(Pass pass) {
  std::vector<RowTransfer>& downloads = program.splits.back().downloads;
  const BufferId logits = *values_[current_ - 1].floats;
  const size_t width = plan.output_width(pass);
  downloads.push_back({logits, width, count_index_of(id_at<ValueId>(current_ - 1)), RowTransfer::Logits{false}});
  const bool are_logits =
      !plan.takes_only_media() && plan.is_causal() && (pass == Pass::model || !plan.draft_pass.value().clusters);
  const bool can_select_top = are_logits && width > kTopCount && downloads.back().count_index == kOutputRows;
  program.can_select_top.at(index_of(pass)) = can_select_top;
  if (can_select_top)
    downloads.push_back({add_top_logits(*this, logits, width), 2 * kTopCount, kOutputRows, RowTransfer::Logits{true}});
  if (plan.draft_pass) downloads.push_back({hidden_rows(), plan.hidden_width(), kOutputRows, RowTransfer::Hidden{}});
}

// What the current op takes from the host arrives before its graph split begins.
void Builder::add_uploads() {
  const auto* embed = std::get_if<ops::Embed>(&op().kind);
  if (embed != nullptr && embeds_on_host(*embed)) upload(id_at<ValueId>(current_), *embed);
  if (std::holds_alternative<ops::ReadHidden>(op().kind)) upload(id_at<ValueId>(current_), RowTransfer::Hidden{});
  if (const auto* read = std::get_if<ops::ReadMedia>(&op().kind)) {
    media_rows_[current_] = take(float_bytes(limits.rows, op().width));
    program.splits.back().uploads.push_back({media_rows_[current_], op().width, kAllRows, *read});
  }
}

void Builder::upload(ValueId value, const decltype(RowTransfer::what)& what) {
  program.splits.back().uploads.push_back({take_floats(value), plan[value].width, count_index_of(value), what});
}

void Builder::measure_transfers(const DeviceSplit& split) {
  const auto bytes_of = [&](const std::vector<RowTransfer>& transfers) {
    size_t bytes = 0;
    for (const RowTransfer& rows : transfers) bytes += float_bytes(limit_of(rows.count_index), rows.width);
    return bytes;
  };
  program.upload_bytes = std::max(program.upload_bytes, step_table_bytes_ + bytes_of(split.uploads));
  program.download_bytes = std::max(program.download_bytes, bytes_of(split.downloads));
}

void Builder::lower_op() {
  const Overloaded lower{[&](const ops::Embed& embed) {
                           if (!embeds_on_host(embed)) add_stages(*this, embed);
                         },
                         [](const ops::ReadHidden& /*is_uploaded*/) {},
                         [&](const auto& kind) {
                           if constexpr (requires { add_stages(*this, kind); }) {
                             add_stages(*this, kind);
                           } else {
                             mark_unsupported("there is no kernel for one of the model's ops");
                             unfused_result();  // later ops are still lowered, to find any that are unsupported too
                           }
                         }};
  std::visit(lower, op().kind);
}

// A value that another side needs is kept until the downloads at the end of the graph split.
void Builder::end_op() {
  for (const BufferId buffer : std::exchange(temporaries_, {})) release(buffer);
  for (const ValueId value : liveness_.last_read_by(current_)) {
    if (!is_split_output(value)) release(value);
  }
}

void Builder::release(ValueId value) {
  ValueBuffers& buffers = values_[index_of(value)];
  for (const auto buffer : {std::exchange(buffers.floats, {}), std::exchange(buffers.quantized, {})}) {
    if (buffer) release(*buffer);
  }
}

bool Builder::is_split_output(ValueId value) const {
  return std::ranges::count(split_->outputs, value, &BoundaryTensor::value) > 0;
}

BufferId Builder::take(size_t bytes) {
  if (bytes > options.device.largest_binding) {
    mark_unsupported(fmt::format("a step's values take {}, and it binds at most {}", format_bytes(bytes),
                                 format_bytes(options.device.largest_binding)));
  }
  return pool_.take(bytes, [&] { return add_buffer({bytes}); });
}

BufferId Builder::take_floats(ValueId value) {
  return values_[index_of(value)].floats.emplace(take(float_bytes(limit_of(count_index_of(value)), plan[value].width)));
}

BufferId Builder::take_quantized(ValueId value) {
  return values_[index_of(value)].quantized.emplace(
      take(quantized_bytes(limit_of(count_index_of(value)), plan[value].width)));
}

BufferId Builder::temporary(size_t bytes) { return temporaries_.emplace_back(take(bytes)); }

Target Builder::temporary_rows(size_t width, size_t repeat, bool quantizes) {
  const BufferId floats = temporary(float_bytes(row_limit() * repeat, width));
  return {{count_index(), narrow(repeat), narrow(width), 0, flag(quantizes), flag(quantizes)},
          floats,
          quantizes ? temporary(quantized_bytes(row_limit() * repeat, width)) : floats};
}

BufferId Builder::quantized_input() {
  const ValueId value = op().inputs.front();
  if (!values_[index_of(value)].quantized) {
    const Target target{{count_index_of(value), 1, narrow(input_width()), 0, 1, 1},
                        temporary(float_bytes(limit_of(count_index_of(value)), input_width())),
                        take_quantized(value)};
    stage(pointwise_stage(*this, target, {.factor = 1}, input()));
  }
  return *values_[index_of(value)].quantized;
}

// The next op, if it reads this op's result exactly once and nothing else reads it. Otherwise null.
const Op* Builder::only_reader() const {
  const auto own = id_at<ValueId>(current_);
  const size_t next = current_ + 1;
  if (next == split_->end || liveness_.is_read_after(own, next) || is_split_output(own)) return nullptr;
  return std::ranges::count(plan.ops[next].inputs, own) == 1 ? &plan.ops[next] : nullptr;
}

std::optional<ValueId> Builder::addend_of_next() const {
  const Op* next = only_reader();
  if (next == nullptr || !std::holds_alternative<ops::Add>(next->kind)) return std::nullopt;
  // An all-reduce has the rows that any rank needs, which may be more than this one adds.
  if (rows_[current_ + 1] != rows_[current_]) return std::nullopt;
  return next->inputs[index_of(next->inputs[0]) == current_ ? 1 : 0];
}

const ops::KvWrite* Builder::fuse_kv_write(size_t head_size) {
  const Op* next = only_reader();
  const auto* kv_write = next == nullptr ? nullptr : std::get_if<ops::KvWrite>(&next->kind);
  if (kv_write == nullptr || index_of(next->inputs[0]) != current_ || plan[kv_write->kv_cache].keys.size != head_size)
    return nullptr;
  next_is_fused_ = true;
  return kv_write;
}

Target Builder::target_for(ValueId value, Quantization quantization) {
  const bool quantizes = quantization == Quantization::if_wanted && values_[index_of(value)].wants_quantized;
  const BufferId floats = take_floats(value);
  const bool skips_floats = quantizes && !values_[index_of(value)].wants_floats;
  return {{count_index(), 1, narrow(op().width), 0, flag(quantizes), flag(skips_floats)},
          floats,
          quantizes ? take_quantized(value) : floats};
}

Target Builder::result(Quantization quantization) {
  const std::optional<ValueId> addend = addend_of_next();
  if (!addend) return unfused_result(quantization);
  next_is_fused_ = true;
  Target target = target_for(id_at<ValueId>(current_ + 1), quantization);
  target.epilogue.adds = 1;
  target.addends = *values_[index_of(*addend)].floats;
  return target;
}

std::optional<Target> Builder::result_in_place() {
  const bool adds = op().inputs.empty();
  const std::optional<ValueId> kept = adds ? addend_of_next() : op().inputs.front();
  const size_t last_op = adds ? current_ + 1 : current_;
  if (!kept || liveness_.is_read_after(*kept, last_op) || is_split_output(*kept)) return std::nullopt;
  const BufferId buffer = std::exchange(values_[index_of(*kept)].floats, {}).value();
  values_[last_op].floats = buffer;
  next_is_fused_ = adds;
  return Target{{count_index(), 1, narrow(op().width), flag(adds)}, buffer, buffer, buffer};
}

BufferId Builder::media_rows() { return temporaries_.emplace_back(media_rows_.at(current_)); }

BufferId Builder::add_buffer(BufferPlan buffer) {
  program.buffers.push_back(std::move(buffer));
  return id_at<BufferId>(program.buffers.size() - 1);
}

BufferId Builder::constants(const std::vector<std::optional<WeightId>>& parts) {
  if (!parts.front()) return BufferId::nothing;
  const Weight& first = plan[*parts.front()];
  return add_buffer({parts.size() * first.rows * first.columns * sizeof(float), Constants{parts}});
}

BufferId Builder::matrices(const std::vector<Projection>& projections, const Packing& packing) {
  const WeightId first = projections.front().matrix;
  const bool is_single = projections.size() == 1 && !projections.front().bias;
  if (is_single && single_matrices_.contains(first)) return single_matrices_[first];
  const BufferId buffer =
      add_buffer({projections.size() * packing.piece_count() * sizeof(Address), Matrices{projections, packing}});
  if (is_single) single_matrices_[first] = buffer;
  return buffer;
}

BufferId Builder::lookup_tables(BlockType type) {
  if (!lookup_tables_.contains(type)) {
    const Words words = kernels.lookup_tables(type);
    lookup_tables_[type] = words.empty() ? BufferId::nothing : add_buffer({words.size() * sizeof(uint), words});
  }
  return lookup_tables_[type];
}

BufferId Builder::angles(RopeId table) {
  const std::pair key(split_->pass, table);
  if (!angles_.contains(key)) angles_[key] = add_angles(*this, plan[table]);
  return angles_[key];
}

BufferId Builder::hidden_rows() {
  if (!hidden_rows_) hidden_rows_ = add_buffer({float_bytes(limits.outputs, plan.hidden_width())});
  return *hidden_rows_;
}

BufferId Builder::gathered_rows() {
  if (!gathered_rows_) gathered_rows_ = take(gpu_gather_bytes(plan, limits, options.communicator->rank_count()));
  return *gathered_rows_;
}

KernelId Builder::kernel(Pipeline pipeline, std::vector<Binding> bindings, std::string name) {
  if (name.empty()) name = pipeline.name;
  if (pipeline.shared_bytes > options.device.shared_bytes)
    mark_unsupported(fmt::format("its {} needs {} of shared memory", name, format_bytes(pipeline.shared_bytes)));
  program.kernels.push_back({std::move(pipeline), std::move(bindings), std::move(name)});
  return id_at<KernelId>(program.kernels.size() - 1);
}

Program compile(const Plan& plan, const BackendLimits& limits, const GpuOptions& options) {
  return Builder(plan, limits, options).build();
}

}  // namespace samovar::gpu
