// The task for one input of an embedding or reranking model. It posts a single delta, which holds the result.
#pragma once

#include <functional>
#include <utility>

#include "service/pooler.h"
#include "service/reply.h"
#include "service/task.h"

namespace samovar {

class PooledInput : public Task {
 public:
  PooledInput(size_t index, Request request, Pooling pooling, std::function<void(Delta)> post)
      : index_(index), request_(std::move(request)), pooler_(pooling), post_(std::move(post)) {}

  Request take_request() override {
    pooler_.attach(request_);
    return std::move(request_);
  }

  void end(Outcome outcome) override {
    post_({.choice = index_, .finish = Finish{.outcome = std::move(outcome)}, .pooled = pooler_.result()});
  }

 private:
  size_t index_;
  Request request_;
  Pooler pooler_;
  std::function<void(Delta)> post_;
};

}  // namespace samovar
