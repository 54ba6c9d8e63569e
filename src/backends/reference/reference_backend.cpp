#include "backends/reference/reference_backend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "base/thread_team.h"

namespace samovar {
namespace {

using Vector = std::vector<double>;
using Matrix = std::vector<Vector>;  // [row of the step][width]

struct Row {
  TokenId token;
  size_t slot;
  size_t position;
  std::span<const PageId> page_table;
  bool is_output;
};

struct Remembered {
  Vector keys;  // [head][key_size]
  Vector values;
};

using Page = std::map<StoreId, std::array<Remembered, kPageTokens>>;

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::silu:
      return x / (1 + std::exp(-x));
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::none:
      break;
  }
  return x;
}

template <class T>
double dot(const T* left, const double* right, size_t size) {
  return std::transform_reduce(left, left + size, right, 0.0);
}

// 0 for those that are not active.
Vector shares_of_experts(const ops::Mixture& mixture, const Vector& scores) {
  const double largest = std::ranges::max(scores);
  Vector shares(scores.size());
  double total = 0;
  for (size_t i = 0; i < scores.size(); ++i) {
    size_t rank = 0;
    for (size_t j = 0; j < scores.size(); ++j) rank += scores[j] > scores[i] || (scores[j] == scores[i] && j < i);
    if (rank < mixture.active) shares[i] = std::exp(scores[i] - largest);
    total += mixture.renormalizes ? shares[i] : std::exp(scores[i] - largest);
  }
  for (double& share : shares) share /= total;
  return shares;
}

class ReferenceBackend final : public Backend {
 public:
  ReferenceBackend(const Plan& plan, size_t thread_count) : plan_(plan), team_(thread_count) {}

  void submit(const StepBatch& batch) override {
    for (const PageCopy& copy : batch.copies) pages_[copy.to] = pages_[copy.from];
    rows_.clear();
    for (const Run& run : batch.runs) {
      for (size_t i = 0; i < run.tokens.size(); ++i) {
        const size_t slot = run.first_slot + i;
        const bool is_output = i + run.output_count >= run.tokens.size();
        rows_.push_back({run.tokens[i], slot, slot + run.position_offset, run.page_table, is_output});
      }
    }
    results_.clear();
    for (const Op& op : plan_.ops) {
      results_.push_back(std::visit([&](const auto& kind) { return evaluate(kind, op); }, op.kind));
    }
  }

  Logits wait() override {
    logits_.clear();
    for (size_t r = 0; r < rows_.size(); ++r) {
      if (rows_[r].is_output) logits_.insert(logits_.end(), results_.back()[r].begin(), results_.back()[r].end());
    }
    return {logits_.data(), plan_.vocabulary_size(), plan_.vocabulary_size()};
  }

  void discard(PageId page) override { pages_.erase(page); }

 private:
  const Matrix& input(const Op& op, size_t which = 0) const { return results_[index_of(op.inputs[which])]; }

  std::vector<float> vector_or_zeros(std::optional<WeightId> weight, size_t size) const {
    return weight ? WeightReader().vector(plan_[*weight]) : std::vector<float>(size);
  }

  Matrix evaluate(const ops::Embed& embed, const Op& op) const {
    Matrix result;
    std::vector<float> values(op.width);
    for (const Row& row : rows_) {
      const size_t index = embed.by == ops::Embed::By::token ? index_of(row.token) : row.position;
      WeightReader().decode(plan_[embed.table], index, values);
      result.emplace_back(values.begin(), values.end());
    }
    return result;
  }

  Matrix evaluate(const ops::Norm& norm, const Op& op) const {
    const std::vector<float> gain = WeightReader().vector(plan_[norm.gain]);
    const std::vector<float> bias = vector_or_zeros(norm.bias, gain.size());
    const auto count = static_cast<double>(gain.size());
    Matrix result = input(op);
    for (Vector& row : result) {
      for (size_t first = 0; first < row.size(); first += gain.size()) {
        const std::span x(&row[first], gain.size());
        const double mean = norm.kind == ops::Norm::Kind::layer ? std::reduce(x.begin(), x.end()) / count : 0;
        for (double& value : x) value -= mean;
        const double deviation = std::sqrt(dot(x.data(), x.data(), x.size()) / count + norm.epsilon);
        for (size_t i = 0; i < x.size(); ++i) x[i] = x[i] / deviation * gain[i] + bias[i];
      }
    }
    return result;
  }

  Matrix project(const Projection& projection, const Matrix& x) {
    const Weight& matrix = plan_[projection.matrix];
    const std::vector<float> bias = vector_or_zeros(projection.bias, matrix.rows);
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
        result[r][i] = activate(linear.activation, result[r][i]) * (linear.multiplier ? factors[r][i] : 1);
      }
    }
    return result;
  }

  Matrix evaluate(const ops::Linear& linear, const Op& op) { return apply(linear, input(op)); }

  Matrix evaluate(const ops::Mixture& mixture, const Op& op) {
    Matrix shares;
    for (const Vector& scores : input(op, 1)) shares.push_back(shares_of_experts(mixture, scores));
    Matrix result(rows_.size(), Vector(op.width));
    for (size_t expert = 0; expert < mixture.experts.size(); ++expert) {
      std::vector<size_t> routed;
      Matrix x;
      for (size_t r = 0; r < rows_.size(); ++r) {
        if (shares[r][expert] != 0) routed.push_back(r), x.push_back(input(op)[r]);
      }
      if (routed.empty()) continue;
      const Matrix y = project(mixture.experts[expert].down, apply(mixture.experts[expert].up, x));
      for (size_t j = 0; j < routed.size(); ++j) {
        for (size_t i = 0; i < op.width; ++i) result[routed[j]][i] += shares[routed[j]][expert] * y[j][i];
      }
    }
    return result;
  }

  Matrix evaluate(const ops::Add& /*add*/, const Op& op) const {
    Matrix result = input(op);
    for (size_t r = 0; r < result.size(); ++r) {
      for (size_t i = 0; i < op.width; ++i) result[r][i] += input(op, 1)[r][i];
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
          const double angle = static_cast<double>(rows_[r].position) * table.frequencies[i];
          const double x = result[r][head + i] * table.magnitude;
          const double y = result[r][head + pairs + i] * table.magnitude;
          result[r][head + i] = x * std::cos(angle) - y * std::sin(angle);
          result[r][head + pairs + i] = x * std::sin(angle) + y * std::cos(angle);
        }
      }
    }
    return result;
  }

  Matrix evaluate(const ops::Remember& remember, const Op& op) {
    for (size_t r = 0; r < rows_.size(); ++r) {
      Page& page = pages_[rows_[r].page_table[rows_[r].slot / kPageTokens]];
      page[remember.store][rows_[r].slot % kPageTokens] = {input(op, 0)[r], input(op, 1)[r]};
    }
    return {};
  }

  // The output of all heads for one row.
  Vector attend_row(const ops::Attend& attend, const Row& row, const Vector& queries) const {
    const Store& store = plan_[attend.store];
    std::vector<const Remembered*> visible;
    for (size_t slot = store.first_visible(row.slot); slot <= row.slot; ++slot) {
      visible.push_back(&pages_.at(row.page_table[slot / kPageTokens]).at(attend.store)[slot % kPageTokens]);
    }
    Vector result(attend.head_count * store.values.size);
    for (size_t head = 0; head < attend.head_count; ++head) {
      const size_t kv_head = head / (attend.head_count / store.head_count);
      Vector weights;
      for (const Remembered* token : visible) {
        const double* key = &token->keys.at(kv_head * store.keys.size);
        weights.push_back(attend.scale * dot(key, &queries[head * store.keys.size], store.keys.size));
      }
      const double largest = std::ranges::max(weights);
      for (double& weight : weights) weight = std::exp(weight - largest);
      const double total = std::reduce(weights.begin(), weights.end());
      for (size_t t = 0; t < visible.size(); ++t) {
        for (size_t i = 0; i < store.values.size; ++i) {
          result[head * store.values.size + i] +=
              weights[t] / total * visible[t]->values[kv_head * store.values.size + i];
        }
      }
    }
    return result;
  }

  Matrix evaluate(const ops::Attend& attend, const Op& op) {
    Matrix result(rows_.size());
    team_.for_each(rows_.size(),
                   [&](size_t /*member*/, size_t r) { result[r] = attend_row(attend, rows_[r], input(op)[r]); });
    return result;
  }

  const Plan& plan_;
  ThreadTeam team_;
  std::map<PageId, Page> pages_;
  std::vector<Row> rows_;
  std::vector<Matrix> results_;  // of each op
  std::vector<float> logits_;
};

}  // namespace

// Weights are read in place, from the checkpoint's mapping.
Footprint reference_footprint(const Plan& plan, const BackendLimits& limits) {
  Footprint footprint{.output = plan.vocabulary_size() * sizeof(float)};
  for (const Weight& weight : plan.weights) footprint.weights += weight.rows * weight.row_bytes();
  for (const Op& op : plan.ops) footprint.scratch += limits.rows * op.width * sizeof(double);
  for (const Store& store : plan.stores) {
    footprint.page += kPageTokens * store.head_count * (store.keys.size + store.values.size) * sizeof(double);
  }
  return footprint;
}

std::unique_ptr<Backend> make_reference_backend(const Plan& plan, size_t thread_count) {
  return std::make_unique<ReferenceBackend>(plan, thread_count);
}

}  // namespace samovar
