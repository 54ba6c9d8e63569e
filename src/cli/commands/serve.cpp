// samovar serve: answers OpenAI's, Anthropic's and llama-server's clients.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/heap.h"
#include "base/log.h"
#include "base/platform.h"
#include "base/strings.h"
#include "cli/commands/commands.h"
#include "cli/flags/catalog_builder.h"
#include "runtime/stored_cache.h"
#include "server/server.h"

namespace samovar::cli {
namespace {

using namespace server;

// The time that the shutdown may take after the last request has ended.
constexpr unsigned kShutdownSeconds = 30;

struct ServeCommand {
  ServeFlags flags;
  const Command* program = nullptr;
};

// While this exists, SIGINT and SIGTERM set `stop`, and SIGHUP sets `reload`.
struct SignalEvents {
  SignalEvents() {
    current = this;
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { current.load()->stop.set(); });
    std::signal(SIGHUP, [](int) { current.load()->reload.set(); });
  }

  // The rest of the shutdown may hang on an unresponsive disk, so a further signal or the alarm exits at once. That
  // loses only unwritten entries of the disk cache.
  ~SignalEvents() {
    std::signal(SIGHUP, SIG_IGN);
    for (const int signal : {SIGINT, SIGTERM, SIGALRM}) std::signal(signal, [](int) { std::_Exit(0); });
    alarm(kShutdownSeconds);
  }

  static inline std::atomic<SignalEvents*> current;
  WakeEvent stop;
  WakeEvent reload;
};

void reload_keys(ApiKeys& keys) {
  try {
    keys.reload();
    log_info("The keys were reloaded; there are {}.", keys.count());
  } catch (const Error& error) {
    log_warning("The old keys stay. {}", error.what());
  }
}

Listener open_listener(const ServeFlags& flags, const ApiKeys& keys) {
  const bool has_tls = !flags.tls.key.empty();
  if (has_tls == flags.tls.certificate.empty()) fail("TLS needs both --ssl-key-file and --ssl-cert-file.");
  Listener listener(flags.host, flags.port, has_tls ? std::optional(flags.tls) : std::nullopt);
  if (!listener.is_loopback() && !keys.are_required()) {
    log_warning("Anyone who can reach {} can use the model. Ask for a key with --api-key-file.", listener.url());
  }
  return listener;
}

// The part of an example curl command that follows "/v1/".
std::string example_request(const Model& model) {
  if (!model.pooling()) return R"(chat/completions -d '{"messages": [{"role": "user", "content": "Hello!"}]}')";
  if (model.pooling() == Pooling::rank) return R"(rerank -d '{"query": "A drink", "documents": ["Coal", "Tea"]}')";
  return fmt::format(R"({} -d '{{"input": "Hello!"}}')", model.pooling() == Pooling::none ? "embedding" : "embeddings");
}

void announce(ModelPool& pool, const std::string& url, const ApiKeys& keys) {
  const ModelPool::ModelState first = pool.inspect(0);
  log_info("Serving {} at {}", pool.size() == 1 ? first.name : fmt::format("{} models", pool.size()), url);
  log_info("Try: curl {}/v1/{}{}", url, first.lease ? example_request(first.lease->model()) : "models",
           keys.are_required() ? R"( -H "Authorization: Bearer $KEY")" : "");
}

void serve(const ServeCommand& serve_command) {
  const ServeFlags& flags = serve_command.flags;
  for (const int signal : {SIGPIPE, SIGHUP}) std::signal(signal, SIG_IGN);
  keep_heap_small();
  flags.log.apply();
  if (flags.model.verbose) set_log_level(LogLevel::debug);
  ModelFlags model_flags = flags.model;
  model_flags.source = flags.models.first_source();
  model_flags = flags.ranks.join(model_flags);
  flags.llama_server.report();
  ApiKeys keys(flags.keys, flags.operator_keys, flags.key_file);
  if (flags.key_file && keys.count() == 0) fail("{} holds no key. Write one on each line.", flags.key_file->string());
  ServerOptions options = flags.server;
  if (options.request_memory == 0)
    options.request_memory = default_request_memory(model_flags.options.memory.budget.value_or(available_memory()));
  const size_t request_memory = options.request_memory;
  const StorageOptions storage_options =
      flags.storage.options(options.slot_folder ? *options.slot_folder / kSlotCacheFolder : "");
  options.only_slots_use_disk = !flags.storage.names_cache();
  Listener listener = open_listener(flags, keys);
  const std::string url = listener.url() + options.prefix;
  options.browsers.checks_host = listener.is_loopback() || !options.browsers.hosts.empty();
  Storage storage(storage_options);

  // The server starts before the pool, so that it answers during a download. It is declared after the pool, so that it
  // is destroyed first.
  std::optional<ModelPool> pool;
  Server server(std::move(listener), std::move(options), keys, storage);
  pool.emplace(
      pool_options_of(flags, model_flags.options, storage_options, request_memory, serve_command.program->arguments()),
      storage);
  server.start(*pool);
  pool->load_startup_models();
  const SignalEvents signals;
  pool->finish_startup();
  announce(*pool, url, keys);

  while (wait_for_any({signals.stop.awaited(), signals.reload.awaited()}) != 0) {
    signals.reload.reset();
    reload_keys(keys);
  }
  signals.stop.reset();
  log_info("Stopping. Requests under way have {} s to finish; a second signal ends them now.",
           flags.drain_time.count());
  server.drain(Clock::now() + flags.drain_time, signals.stop);
  if (const auto cache = storage.cache_status(); cache && cache->queued_bytes > 0)
    log_info("The disk cache has {} s to take what is left; a further signal ends that.", kShutdownSeconds);
}

}  // namespace

void add_serve(Command& parent) {
  Command command = parent.subcommand("serve", "Answer OpenAI's, Anthropic's and llama-server's clients over HTTP");
  ServeCommand& serve_command = command.runs(serve);
  serve_command.flags.declare(command);
  serve_command.program = &parent;
}

}  // namespace samovar::cli
