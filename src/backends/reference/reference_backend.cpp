#include "backends/reference/reference_backend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "backends/reference/formulas.h"
#include "base/thread_team.h"

namespace samovar::reference {
namespace {

using Matrix = std::vector<Vector>;  // [row of the step][width]

struct Row {
  TokenId token;
  size_t slot;
  Position position;
  const Run* run;
  bool is_output;
};

// One token's entry in a KV cache.
struct CachedToken {
  Vector keys;    // [KV head][key size]
  Vector values;  // [KV head][value size]
};

struct Page {
  std::map<KvCacheId, std::array<CachedToken, kPageTokens>> kv_caches;
  std::map<const Op*, Vector> states;
};

template <class T>
double dot(const T* left, const double* right, size_t size) {
  return std::transform_reduce(left, left + size, right, 0.0);
}

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(const Plan& plan, const BackendLimits& limits, size_t thread_count)
      : plan_(plan), limits_(limits), team_(thread_count) {}

  void submit(const StepBatch& batch) override {
    for (const Replay& replay : batch.replays) {
      for (const auto& [op, tokens] : draft_inputs_) {
        for (const Matrix& inputs : std::span(tokens).subspan(replay.first, replay.count))
          advance(plan_, *op, inputs, pages_.state[replay.state].states[op]);
      }
    }
    draft_inputs_.clear();
    for (const PageCopy& copy : batch.copies) pages_[copy.group][copy.to] = pages_[copy.group][copy.from];
    rows_.clear();
    for (const Run& run : batch.runs) {
      for (size_t i = 0; i < run.tokens.size(); ++i) {
        const size_t slot = run.first_slot + i;
        const bool is_output = i + run.output_count >= run.tokens.size();
        rows_.push_back({run.tokens[i], slot, run.position_of(slot), &run, is_output});
      }
    }
    pass_ = pass_of(batch);
    hidden_inputs_ = batch.hidden_rows;
    results_.assign(plan_.first_op(pass_), {});
    while (results_.size() < plan_.end_op(pass_)) {
      const Op& op = plan_.ops[results_.size()];
      results_.push_back(std::visit([&](const auto& kind) { return evaluate(kind, op); }, op.kind));
    }
  }

  Logits wait() override {
    logits_ = output_rows(results_.back());
    const size_t width = plan_.output_width(pass_);
    return {logits_.data(), width, width, nullptr, hidden_outputs_.data(), plan_.hidden_width()};
  }

  void discard(Group group, PageId page) override { pages_[group].erase(page); }

  // These pages are not flat bytes. A disk cache is refused at start-up with this back end, so none is exported.
  size_t page_bytes(Group /*group*/) const override { return 0; }
  void export_page(Group /*group*/, PageId /*page*/, size_t /*slot_count*/, std::span<std::byte> /*bytes*/) override {
    abort_on_bug("the reference back end exports no page");
  }
  void import_page(Group /*group*/, PageId /*page*/, std::span<const std::byte> /*bytes*/) override {
    abort_on_bug("the reference back end imports no page");
  }

 private:
  const Matrix& input(const Op& op, size_t which = 0) const { return results_[index_of(op.inputs[which])]; }

  std::vector<float> output_rows(const Matrix& matrix) const {
    std::vector<float> floats;
    for (size_t r = 0; r < rows_.size(); ++r) {
      if (rows_[r].is_output) floats.insert(floats.end(), matrix[r].begin(), matrix[r].end());
    }
    return floats;
  }

  // result[row][i] = number(row, i)
  template <class Number>
  Matrix tabulate(const Op& op, Number number) const {
    Matrix result(rows_.size(), Vector(op.width));
    for (size_t r = 0; r < result.size(); ++r) {
      for (size_t i = 0; i < op.width; ++i) result[r][i] = number(r, i);
    }
    return result;
  }

  Matrix evaluate(const ops::Embed& embed, const Op& op) const {
    Matrix result;
    std::vector<float> values(op.width);
    for (const Row& row : rows_) {
      const size_t segment = row.slot >= row.run->second_segment ? 1 : 0;
      const std::array choices{is_media_token(row.token) ? 0 : index_of(row.token), row.position.front(), segment};
      WeightReader().decode(plan_[embed.table], choices.at(index_of(embed.by)), values);
      result.emplace_back(values.begin(), values.end());
    }
    return result;
  }

  Matrix evaluate(const ops::Norm& norm, const Op& op) const {
    const Vector gain = values_of(plan_, norm.gain, 1, 1);
    const Vector bias = values_of(plan_, norm.bias, 1);
    const auto count = static_cast<double>(norm.size);
    Matrix result = input(op);
    for (Vector& row : result) {
      for (size_t first = 0; first < row.size(); first += norm.size) {
        const std::span x(&row[first], norm.size);
        const double mean = norm.kind == ops::Norm::Kind::layer ? std::reduce(x.begin(), x.end()) / count : 0;
        for (double& value : x) value -= mean;
        const double deviation = std::sqrt(dot(x.data(), x.data(), x.size()) / count + norm.epsilon);
        for (double& value : x) value /= deviation;
      }
      for (size_t i = 0; i < row.size(); ++i)
        row[i] = row[i] * norm.factor * gain[i % gain.size()] + bias[i % bias.size()];
    }
    return result;
  }

  Matrix project(const Projection& projection, const Matrix& x) {
    const Weight& matrix = plan_[projection.matrix];
    const Vector bias = values_of(plan_, projection.bias, matrix.rows);
    Matrix result(x.size(), Vector(matrix.rows));
    team_.for_each(matrix.rows, [&](size_t /*member*/, size_t out) {
      std::vector<float> weights(matrix.columns);
      WeightReader().decode(matrix, out, weights);
      for (size_t r = 0; r < x.size(); ++r)
        result[r][out] = dot(weights.data(), x[r].data(), weights.size()) + bias[out];
    });
    return result;
  }

  Matrix apply(const ops::Linear& linear, const Matrix& x) {
    Matrix result = project(linear.projection, x);
    const Matrix factors = linear.multiplier ? project(*linear.multiplier, x) : Matrix();
    for (size_t r = 0; r < result.size(); ++r) {
      for (size_t i = 0; i < result[r].size(); ++i) {
        result[r][i] = activate(linear, result[r][i], linear.multiplier ? factors[r][i] : 1);
      }
    }
    return result;
  }

  Matrix evaluate(const ops::Linear& linear, const Op& op) { return apply(linear, input(op)); }

  Matrix evaluate(const ops::Moe& moe, const Op& op) {
    Matrix gate_weights;
    for (const Vector& scores : input(op, 1)) gate_weights.push_back(gate_weights_of(plan_, moe.router, scores));
    Matrix result(rows_.size(), Vector(op.width));
    for (size_t expert = 0; expert < moe.experts.size(); ++expert) {
      std::vector<size_t> routed;
      Matrix x;
      for (size_t r = 0; r < rows_.size(); ++r) {
        if (gate_weights[r][expert] == 0) continue;
        routed.push_back(r);
        x.push_back(input(op)[r]);
      }
      if (routed.empty()) continue;
      const Matrix y = project(moe.experts[expert].down, apply(moe.experts[expert].up, x));
      for (size_t j = 0; j < routed.size(); ++j) {
        for (size_t i = 0; i < op.width; ++i) result[routed[j]][i] += gate_weights[routed[j]][expert] * y[j][i];
      }
    }
    return result;
  }

  Matrix evaluate(const ops::Add& /*add*/, const Op& op) const {
    return tabulate(op, [&](size_t r, size_t i) { return input(op)[r][i] + input(op, 1)[r][i]; });
  }

  static Matrix evaluate(const ops::Exchange& /*exchange*/, const Op& /*op*/) {
    abort_on_bug("a whole plan has no exchange");
  }

  Matrix evaluate(const ops::ReadHidden& /*read*/, const Op& op) const {
    return tabulate(op, [&](size_t r, size_t i) { return hidden_inputs_[r * op.width + i]; });
  }

  Matrix evaluate(const ops::WriteHidden& /*write*/, const Op& op) {
    hidden_outputs_ = output_rows(input(op));
    return {};
  }

  Matrix evaluate(const ops::ReadMedia& read, const Op& op) const {
    return tabulate(op, [&](size_t r, size_t i) -> double {
      if (const float* row = media_row(plan_, *rows_[r].run, rows_[r].slot)) return row[read.first_column + i];
      return op.inputs.empty() ? 0 : input(op)[r][i];
    });
  }

  Matrix evaluate(const ops::Clamp& clamp, const Op& op) const {
    return tabulate(op, [&](size_t r, size_t i) { return std::clamp<double>(input(op)[r][i], clamp.min, clamp.max); });
  }

  Matrix evaluate(const ops::Scale& scale, const Op& op) const {
    return tabulate(op, [&](size_t r, size_t i) { return input(op)[r][i] * scale.factor; });
  }

  Matrix evaluate(const ops::Gate& gate, const Op& op) const {
    return tabulate(op, [&](size_t r, size_t i) {
      return activate(gate.activation, input(op)[r][i % input(op)[r].size()]) * input(op, 1)[r][i];
    });
  }

  Matrix evaluate(const ops::Slice& slice, const Op& op) const {
    return tabulate(op, [&](size_t r, size_t i) {
      return input(op)[r][i / slice.count * slice.period + slice.first + i % slice.count];
    });
  }

  Matrix evaluate(const ops::Join& join, const Op& op) const {
    Matrix result(rows_.size());
    for (size_t r = 0; r < result.size(); ++r) {
      for (size_t i = 0; i < join.section_count * op.inputs.size(); ++i) {
        const std::span part(input(op, i % op.inputs.size())[r]);
        const size_t size = part.size() / join.section_count;
        std::ranges::copy(part.subspan(i / op.inputs.size() * size, size), std::back_inserter(result[r]));
      }
    }
    return result;
  }

  Matrix evaluate(const ops::Rope& rope, const Op& op) const {
    const RopeTable& table = plan_[rope.table];
    const size_t pairs = table.frequencies.size();
    Matrix result = input(op);
    for (size_t r = 0; r < result.size(); ++r) {
      for (size_t head = 0; head < op.width; head += rope.head_size) {
        for (size_t i = 0; i < pairs; ++i) {
          const double angle =
              static_cast<double>(table.coordinate(rows_[r].position, i)) * table.frequencies_in(limits_.context)[i];
          const double x = result[r][head + i] * table.magnitude_at(rows_[r].position.front());
          const double y = result[r][head + pairs + i] * table.magnitude_at(rows_[r].position.front());
          result[r][head + i] = x * std::cos(angle) - y * std::sin(angle);
          result[r][head + pairs + i] = x * std::sin(angle) + y * std::cos(angle);
        }
      }
    }
    return result;
  }

  Matrix evaluate(const ops::KvWrite& write, const Op& op) {
    for (size_t r = 0; r < rows_.size(); ++r) {
      const Group group = limits_.group_of(plan_[write.kv_cache]);
      Page& page = pages_[group][rows_[r].run->table(group)[rows_[r].slot / kPageTokens]];
      page.kv_caches[write.kv_cache][rows_[r].slot % kPageTokens] = {input(op, 0)[r], input(op, 1)[r]};
    }
    return {};
  }

  // softmax(scale * q . K) V for one token, as [query head][value size].
  Vector attend_row(const ops::Attention& attention, const Row& row, const Vector& queries) const {
    const KvCache& kv_cache = plan_[attention.kv_cache];
    std::vector<const CachedToken*> visible;
    const Group group = limits_.group_of(kv_cache);
    for (size_t slot = kv_cache.first_visible(row.slot); slot < visible_end(attention, *row.run, row.slot); ++slot) {
      const Page& page = pages_[group].at(row.run->table(group)[slot / kPageTokens]);
      visible.push_back(&page.kv_caches.at(kv_cache.view_of.value_or(attention.kv_cache))[slot % kPageTokens]);
    }
    const Vector sinks = values_of(plan_, attention.sinks);
    Vector result(attention.head_count * kv_cache.values.size);
    for (size_t head = 0; head < attention.head_count; ++head) {
      const size_t kv_head = head / (attention.head_count / kv_cache.head_count);
      Vector weights;
      for (const CachedToken* token : visible) {
        const double* key = &token->keys.at(kv_head * kv_cache.keys.size);
        weights.push_back(attention.scale * dot(key, &queries[head * kv_cache.keys.size], kv_cache.keys.size));
      }
      if (attention.sinks) weights.push_back(sinks[head]);
      const double largest = std::ranges::max(weights);
      for (double& weight : weights) weight = std::exp(weight - largest);
      const double total = std::reduce(weights.begin(), weights.end());
      for (size_t t = 0; t < visible.size(); ++t) {
        for (size_t i = 0; i < kv_cache.values.size; ++i) {
          result[head * kv_cache.values.size + i] +=
              weights[t] / total * visible[t]->values[kv_head * kv_cache.values.size + i];
        }
      }
    }
    return result;
  }

  Matrix evaluate(const ops::Attention& attention, const Op& op) {
    Matrix result(rows_.size());
    team_.for_each(rows_.size(),
                   [&](size_t /*member*/, size_t r) { result[r] = attend_row(attention, rows_[r], input(op)[r]); });
    return result;
  }

  Matrix evaluate(const ops::Delay& /*delay*/, const Op& op) { return advance_states(op); }
  Matrix evaluate(const ops::Convolve& /*convolve*/, const Op& op) { return advance_states(op); }
  Matrix evaluate(const ops::Recur& /*recur*/, const Op& op) { return advance_states(op); }

  Matrix advance_states(const Op& op) {
    ensure(op.keeps_state(), "an op with a state declares kKeepsState");
    Matrix result;
    Vector state;
    for (const Row& row : rows_) {
      const Run& run = *row.run;
      if (row.slot == run.first_slot) state = row.slot == 0 ? Vector() : pages_.state.at(run.state).states.at(&op);
      Matrix inputs;
      for (size_t i = 0; i < op.inputs.size(); ++i) inputs.push_back(input(op, i)[result.size()]);
      result.push_back(advance(plan_, op, inputs, state));

      const size_t first_draft = run.end_slot() - run.draft_count;
      if (row.slot >= first_draft) draft_inputs_[&op].push_back(inputs);
      if (row.slot + 1 == first_draft) pages_.state[run.state].states[&op] = state;
      for (const StateSnapshot& save : run.saves) {
        if (row.slot + 1 == save.length) pages_.state[save.state].states[&op] = state;
      }
    }
    return result;
  }

  const Plan& plan_;
  BackendLimits limits_;
  ThreadTeam team_;
  PerGroup<std::map<PageId, Page>> pages_;
  // What replays need: the inputs of the last step's draft tokens, as [draft token][input][width] for each op.
  std::map<const Op*, std::vector<Matrix>> draft_inputs_;
  Pass pass_ = Pass::model;
  std::span<const float> hidden_inputs_;
  std::vector<float> hidden_outputs_;
  std::vector<Row> rows_;
  std::vector<Matrix> results_;  // of each op
  std::vector<float> logits_;
};

}  // namespace
}  // namespace samovar::reference

namespace samovar {

// Weights are read in place, from the checkpoint's mapping.
Footprint reference_footprint(const Plan& plan, const BackendLimits& limits) {
  Footprint footprint{.output = (plan.output_width() + plan.hidden_width()) * sizeof(float)};
  for (const Weight& weight : plan.weights) footprint.weights += weight.rows * weight.row_bytes();
  for (const Op& op : plan.ops) footprint.scratch += limits.rows * op.width * sizeof(double);
  for (const KvCache& kv_cache : plan.kv_caches) {
    if (kv_cache.view_of) continue;
    footprint.page[limits.group_of(kv_cache)] +=
        kPageTokens * kv_cache.head_count * (kv_cache.keys.size + kv_cache.values.size) * sizeof(double);
  }
  for (const Op& op : plan.ops) {
    if (std::holds_alternative<ops::Delay>(op.kind)) footprint.page.state += op.width * sizeof(double);
    if (const auto* recur = std::get_if<ops::Recur>(&op.kind))
      footprint.page.state += op.width * recur->key_size * sizeof(double);
    if (const auto* convolve = std::get_if<ops::Convolve>(&op.kind))
      footprint.page.state += op.width * plan[convolve->taps].columns * sizeof(double);
  }
  return footprint;
}

std::unique_ptr<Backend> make_reference_backend(const Plan& plan, const BackendLimits& limits, size_t thread_count) {
  return std::make_unique<reference::ReferenceBackend>(plan, limits, thread_count);
}

}  // namespace samovar
