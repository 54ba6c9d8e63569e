// Takes one order from the queue to the client's last byte, on the client's thread.
#pragma once

#include <string>

#include "server/api/dialects.h"
#include "server/api/embeddings.h"
#include "server/http/exchange.h"
#include "server/service/engine_thread.h"

namespace samovar::server {

constexpr std::string_view kJsonType = "application/json; charset=utf-8";

struct Delivery {
  Exchange& exchange;
  const ServedModel& model;
  EngineThread& engine;
  std::chrono::milliseconds longest_silence;  // of a stream
  std::string label;                          // of the request, for the log

  // Throws for what goes wrong before the response has begun. However it ends, the engine's work ends too.
  void deliver(const Translation& translation);
  void deliver(const PoolingTranslation& translation);

 private:
  void follow(Job& job, Reply& reply, ReplyWriter& writer);
  void collect(Job& job, std::span<std::vector<float>> results, Pooled& pooled);
  void log(const Reply& reply, std::string_view ending) const;
};

}  // namespace samovar::server
