#include "backends/vulkan/builder.h"

#include <algorithm>

#include "backends/vulkan/step_tables.h"
#include "base/overloaded.h"

namespace samovar::vulkan {
namespace {

size_t float_bytes(size_t rows, size_t width) { return rows * row_stride(width) * sizeof(float); }
size_t rounded_bytes(size_t rows, size_t width) { return rows * width / 32 * kRoundedWords * sizeof(uint); }

}  // namespace

std::vector<uint> with_tile(std::vector<uint> constants, const TileShape& tile) {
  constants.resize(kFirstTileConstant);
  for (const size_t size : {tile.subgroup_size, tile.m, tile.n, tile.k}) constants.push_back(narrow(size));
  return constants;
}

std::vector<Binding> Target::bindings(std::initializer_list<Binding> more) const {
  std::vector<Binding> all{written(floats), written(rounded), {addends}};
  all.insert(all.end(), more);
  return all;
}

Builder::Builder(const Plan& model, const BackendLimits& step_limits, const VulkanOptions& choices)
    : plan(model),
      limits(step_limits),
      options(choices),
      share_(options.share ? *options.share : whole_partition(plan)),
      rows_(rows_needed(plan)),
      liveness_(plan, share_),
      values_(plan.ops.size()) {}

Program Builder::build() && {
  program.staging_width = share_.staging_width;
  add_step_buffers();
  for (size_t i = 0; i < plan.kv_caches.size(); ++i) {
    const Group group = limits.group_of(plan.kv_caches[i]);
    std::optional<StoreLayout>& layout = program.kv_caches.emplace_back();
    if (share_.holds_kv_cache[i]) layout = lay_out(plan.kv_caches[i], group, program.page_bytes[group]);
  }
  for (const GraphSplit& turn : share_.splits) {
    for (size_t i = turn.begin; i < turn.end; ++i) note_wanted_forms(plan.ops[i]);
    for (const BoundaryTensor& given : turn.outputs) values_[index_of(given.value)].wants_floats = true;
  }
  for (const GraphSplit& turn : share_.splits) add_turn(turn);
  return std::move(program);
}

void Builder::add_step_buffers() {
  for (size_t i = 0; i <= index_of(BufferId::pages); ++i) {
    program.buffers.push_back({StepTables::most_bytes(id_at<BufferId>(i), limits)});
    step_table_bytes_ += round_up(program.buffers.back().bytes, kTransferAlignment);
  }
}

// Quantized matrices read rounded values, and all else reads floats.
void Builder::note_wanted_forms(const Op& op) {
  const auto* linear = std::get_if<ops::Linear>(&op.kind);
  if (const auto* mixture = std::get_if<ops::Moe>(&op.kind)) linear = &mixture->experts.front().up;
  for (size_t i = linear == nullptr ? 0 : 1; i < op.inputs.size(); ++i)
    values_[index_of(op.inputs[i])].wants_floats = true;
  if (linear == nullptr) return;
  Held& input = values_[index_of(op.inputs.front())];
  for (const Projection& projection : {linear->projection, linear->multiplier.value_or(linear->projection)})
    (is_quantized(plan[projection.matrix].type) ? input.wants_rounding : input.wants_floats) = true;
}

// Tables stay in the host's memory: a step needs only one of their rows for each token.
void Builder::add_turn(const GraphSplit& turn) {
  turn_ = &turn;
  current_ = turn.begin;
  DeviceTurn& made = program.splits.emplace_back();
  for (const BoundaryTensor& taken : turn.inputs) upload(taken.value, taken);
  for (; current_ < turn.end; ++current_) {
    if (const auto* embed = std::get_if<ops::Embed>(&op().kind)) upload(id_at<ValueId>(current_), *embed);
  }
  for (current_ = turn.begin; current_ < turn.end; ++current_) {
    if (limits.rows > kLongestGrid) object(fmt::format("a step may have {} tokens", limits.rows));
    if (!std::exchange(takes_on_next_, false)) lower_op();
    end_op();
  }
  const auto download = [&](ValueId value, const decltype(RowTransfer::what)& what) {
    made.downloads.push_back({*values_[index_of(value)].floats, plan[value].width, counted_for(value), what});
  };
  if (turn.end == plan.ops.size()) download(id_at<ValueId>(turn.end - 1), RowTransfer::Logits{});
  for (const BoundaryTensor& given : turn.outputs) {
    download(given.value, given);
    if (!liveness_.is_read_after(given.value, turn.end - 1)) release(given.value);
  }
  measure_transfers(made);
}

void Builder::upload(ValueId value, const decltype(RowTransfer::what)& what) {
  program.splits.back().uploads.push_back({take_floats(value), plan[value].width, counted_for(value), what});
}

void Builder::measure_transfers(const DeviceTurn& turn) {
  const auto bytes_of = [&](const std::vector<RowTransfer>& transfers) {
    size_t bytes = 0;
    for (const RowTransfer& rows : transfers) bytes += float_bytes(limit_of(rows.counted), rows.width);
    return bytes;
  };
  program.upload_bytes = std::max(program.upload_bytes, step_table_bytes_ + bytes_of(turn.uploads));
  program.download_bytes = std::max(program.download_bytes, bytes_of(turn.downloads));
}

void Builder::lower_op() {
  const Overloaded lower{[](const ops::Embed&) {},  // its rows have been uploaded
                         [](const ops::Exchange&) { abort_on_bug("exchanges are the link's"); },
                         [&](const auto& kind) {
                           if constexpr (requires { add_stages(*this, kind); }) {
                             add_stages(*this, kind);
                           } else {
                             object("there is no shader for one of the model's ops");
                             unfused_result();  // later ops are still lowered, to find their obstacles
                           }
                         }};
  std::visit(lower, op().kind);
}

// A value that another side needs is kept until the downloads at the end of the graph split.
void Builder::end_op() {
  for (const BufferId buffer : std::exchange(temporaries_, {})) release(buffer);
  for (const ValueId value : liveness_.last_read_by(current_)) {
    if (!is_given(value)) release(value);
  }
}

void Builder::release(ValueId value) {
  Held& held = values_[index_of(value)];
  for (const auto buffer : {std::exchange(held.floats, {}), std::exchange(held.rounded, {})}) {
    if (buffer) release(*buffer);
  }
}

bool Builder::is_given(ValueId value) const {
  return std::ranges::count(turn_->outputs, value, &BoundaryTensor::value) > 0;
}

BufferId Builder::take(size_t bytes) {
  if (bytes > options.device.largest_binding) {
    object(fmt::format("a step's values take {}, and it binds at most {}", format_bytes(bytes),
                       format_bytes(options.device.largest_binding)));
  }
  return pool_.take(bytes, [&] { return add_buffer({bytes}); });
}

BufferId Builder::take_floats(ValueId value) {
  return values_[index_of(value)].floats.emplace(take(float_bytes(limit_of(counted_for(value)), plan[value].width)));
}

BufferId Builder::take_rounded(ValueId value) {
  return values_[index_of(value)].rounded.emplace(take(rounded_bytes(limit_of(counted_for(value)), plan[value].width)));
}

BufferId Builder::temporary(size_t bytes) { return temporaries_.emplace_back(take(bytes)); }

Target Builder::temporary_rows(size_t width, size_t repeat, bool rounds) {
  const BufferId floats = temporary(float_bytes(row_limit() * repeat, width));
  return {{counted(), narrow(repeat), narrow(width), 0, flag(rounds), flag(rounds)},
          floats,
          rounds ? temporary(rounded_bytes(row_limit() * repeat, width)) : floats};
}

BufferId Builder::rounded_input() {
  const ValueId value = op().inputs.front();
  if (!values_[index_of(value)].rounded) {
    const Target target{{counted_for(value), 1, narrow(input_width()), 0, 1, 1},
                        temporary(float_bytes(limit_of(counted_for(value)), input_width())),
                        take_rounded(value)};
    stage(pointwise_stage(*this, target, {.factor = 1}, input()));
  }
  return *values_[index_of(value)].rounded;
}

// The next op, if it reads this one's result once, and nothing else does.
const Op* Builder::only_reader() const {
  const auto own = id_at<ValueId>(current_);
  const size_t next = current_ + 1;
  if (next == turn_->end || liveness_.is_read_after(own, next) || is_given(own)) return nullptr;
  return std::ranges::count(plan.ops[next].inputs, own) == 1 ? &plan.ops[next] : nullptr;
}

std::optional<ValueId> Builder::addend_of_next() const {
  const Op* next = only_reader();
  if (next == nullptr || !std::holds_alternative<ops::Add>(next->kind)) return std::nullopt;
  return next->inputs[index_of(next->inputs[0]) == current_ ? 1 : 0];
}

const ops::KvWrite* Builder::take_on_remember(size_t head_size) {
  const Op* next = only_reader();
  const auto* remember = next == nullptr ? nullptr : std::get_if<ops::KvWrite>(&next->kind);
  if (remember == nullptr || index_of(next->inputs[0]) != current_ || plan[remember->kv_cache].keys.size != head_size)
    return nullptr;
  takes_on_next_ = true;
  return remember;
}

Target Builder::target_for(ValueId value, Rounding rounding) {
  const bool rounds = rounding == Rounding::if_wanted && values_[index_of(value)].wants_rounding;
  const BufferId floats = take_floats(value);
  const bool skips_floats = rounds && !values_[index_of(value)].wants_floats;
  return {{counted(), 1, narrow(op().width), 0, flag(rounds), flag(skips_floats)},
          floats,
          rounds ? take_rounded(value) : floats};
}

Target Builder::result(Rounding rounding) {
  const std::optional<ValueId> addend = addend_of_next();
  if (!addend) return unfused_result(rounding);
  takes_on_next_ = true;
  Target target = target_for(id_at<ValueId>(current_ + 1), rounding);
  target.outlet.adds = 1;
  target.addends = *values_[index_of(*addend)].floats;
  return target;
}

BufferId Builder::add_buffer(BufferPlan buffer) {
  program.buffers.push_back(std::move(buffer));
  return id_at<BufferId>(program.buffers.size() - 1);
}

BufferId Builder::constants(const std::vector<std::optional<WeightId>>& parts) {
  if (!parts.front()) return BufferId::nothing;
  const Weight& first = plan[*parts.front()];
  return add_buffer({parts.size() * first.rows * first.columns * sizeof(float), Constants{parts}});
}

BufferId Builder::tables(BlockType type) {
  if (!tables_.contains(type)) {
    const size_t bytes = tables_of(type).size() * sizeof(uint);
    tables_[type] = bytes == 0 ? BufferId::nothing : add_buffer({bytes, Tables{type}});
  }
  return tables_[type];
}

BufferId Builder::angles(RopeId table) {
  if (!angles_.contains(table)) {
    const size_t width = 2 * plan[table].frequencies.size();
    angles_[table] = add_buffer({float_bytes(limits.rows, width)});
    program.splits.back().uploads.push_back({angles_[table], width, kAllRows, table});
  }
  return angles_[table];
}

KernelId Builder::kernel(Shader shader, std::vector<uint> constants, std::vector<Binding> bindings, std::string name) {
  if (name.empty()) name = name_of(shader);
  program.kernels.push_back({{shader, std::move(constants)}, std::move(bindings), std::move(name)});
  return id_at<KernelId>(program.kernels.size() - 1);
}

Program compile(const Plan& plan, const BackendLimits& limits, const VulkanOptions& options) {
  return Builder(plan, limits, options).build();
}

}  // namespace samovar::vulkan
