// samovar serve: answers OpenAI's, Anthropic's and llama-server's clients.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/log.h"
#include "base/strings.h"
#include "cli/commands.h"
#include "cli/generation_flags.h"
#include "cli/llama_server_flags.h"
#include "cli/model_list_flags.h"
#include "cli/rank_flags.h"
#include "cli/storage_flags.h"
#include "engine/stored_cache.h"
#include "models/families.h"
#include "server/server.h"
#include "text/chat/model_templates.h"

namespace samovar::cli {
namespace {

using namespace server;

constexpr size_t kUsualParallel = 16;
constexpr size_t kScoredRows = 64;           // in a step, so that a prompt with echo and logprobs is read at full speed
constexpr unsigned kLongestEnd = 30;         // seconds, once the requests have ended
constexpr int64_t kLongestWait = 1'000'000;  // seconds

struct ServeFlags {
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  TlsFiles tls;
  std::vector<std::string> keys;
  std::optional<std::filesystem::path> key_file;
  ServerOptions server;
  std::chrono::seconds drain_time{30};
  std::optional<std::filesystem::path> template_file;
  ModelDefaults defaults;
  bool reuses_cache = true;
  GenerationFlags generation;
  size_t longest_queue = PoolOptions().longest_queue;
  ModelListFlags models;
  ModelFlags model;
  RankFlags ranks;
  StorageFlags storage;
  LlamaServerFlags llama_server;
};

// From its making on, the signals ring these bells.
struct SignalBells {
  SignalBells() {
    current = this;
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { current.load()->stop.ring(); });
    std::signal(SIGHUP, [](int) { current.load()->reload.ring(); });
  }

  // What follows may wait for a disk that never answers. Leaving at once loses nothing but entries of the cache.
  ~SignalBells() {
    std::signal(SIGHUP, SIG_IGN);
    for (const int signal : {SIGINT, SIGTERM, SIGALRM}) std::signal(signal, [](int) { std::_Exit(0); });
    alarm(kLongestEnd);
  }

  static inline std::atomic<SignalBells*> current;
  Bell stop;
  Bell reload;
};

void reload_keys(ApiKeys& keys) {
  try {
    keys.reload();
    log_info("The keys were reloaded; there are {}.", keys.count());
  } catch (const Error& error) {
    log_warning("The old keys stay. {}", error.what());
  }
}

ModelDefaults defaults_of(const ServeFlags& flags, const Model& model, const std::string& name) {
  ModelDefaults defaults = flags.defaults;
  defaults.name = name;
  defaults.request = flags.generation.make_request(model, {}, std::nullopt);
  defaults.request.sampling.check(model.plan().vocabulary_size());
  defaults.request.reuses_cache = flags.reuses_cache;
  if (defaults.request.shift_keeping) defaults.request.shift_keeping = flags.generation.most_to_keep();
  return defaults;
}

// A model that pools needs none, and should not be blamed for lacking one.
ChatTemplate template_of(const ServeFlags& flags, const Model& model) {
  if (model.pooling() && !flags.template_file) return ChatTemplate::plain_transcript();
  return ChatTemplate::load(model.checkpoint(), flags.template_file);
}

// A model that lacks a template gets its warning when it is loaded.
void check_template(const ServeFlags& flags, const Checkpoint& checkpoint) {
  const bool uses_its_own = !flags.template_file && !pooling_of(checkpoint, flags.model.options.purpose) &&
                            !find_chat_templates(checkpoint).empty();
  if (flags.template_file || uses_its_own) ChatTemplate::load(checkpoint, flags.template_file);
}

Listener listen_as_told(const ServeFlags& flags, const ApiKeys& keys) {
  const bool has_tls = !flags.tls.key.empty();
  if (has_tls == flags.tls.certificate.empty()) fail("TLS needs both --ssl-key-file and --ssl-cert-file.");
  Listener listener(flags.host, flags.port, has_tls ? std::optional(flags.tls) : std::nullopt);
  if (!listener.is_loopback() && !keys.are_required()) {
    log_warning("Anyone who can reach {} can use the model. Ask for a key with --api-key-file.", listener.url());
  }
  return listener;
}

PoolOptions pool_options_of(const ServeFlags& flags, const ModelOptions& model_options) {
  PoolOptions options = flags.models.resolve(
      model_options, [&flags](const Checkpoint& checkpoint) { check_template(flags, checkpoint); });
  options.longest_queue = flags.longest_queue;
  options.template_of = [&flags](const Model& model) { return template_of(flags, model); };
  options.defaults_of = [&flags](const Model& model, const std::string& name) {
    return defaults_of(flags, model, name);
  };
  return options;
}

// What follows the route's start in a command line of curl's.
std::string example_request(const Model& model) {
  if (!model.pooling()) return R"(chat/completions -d '{"messages": [{"role": "user", "content": "Hello!"}]}')";
  if (model.pooling() == Pooling::rank) return R"(rerank -d '{"query": "A drink", "documents": ["Coal", "Tea"]}')";
  return fmt::format(R"({} -d '{{"input": "Hello!"}}')", model.pooling() == Pooling::none ? "embedding" : "embeddings");
}

void announce(ModelPool& pool, const std::string& url, const ApiKeys& keys) {
  const ModelPool::Glance first = pool.glance(0);
  log_info("Serving {} at {}", pool.size() == 1 ? first.name : fmt::format("{} models", pool.size()), url);
  log_info("Try: curl {}/v1/{}{}", url, first.lease ? example_request(first.lease->model) : "models",
           keys.are_required() ? R"( -H "Authorization: Bearer $KEY")" : "");
}

void serve(const ServeFlags& flags) {
  for (const int signal : {SIGPIPE, SIGHUP}) std::signal(signal, SIG_IGN);
  if (flags.model.verbose) set_log_level(LogLevel::debug);
  ModelFlags model_flags = flags.model;
  model_flags.source = flags.models.first_source();
  model_flags = flags.ranks.join(model_flags);
  flags.llama_server.report();
  ApiKeys keys(flags.keys, flags.key_file);
  if (flags.key_file && keys.count() == 0) fail("{} holds no key. Write one on each line.", flags.key_file->string());
  ServerOptions options = flags.server;
  const StorageOptions storage_options =
      flags.storage.options(options.slot_folder ? *options.slot_folder / kCacheOfSlots : "");
  options.only_slots_use_disk = !flags.storage.names_cache();
  Listener listener = listen_as_told(flags, keys);
  const std::string url = listener.url() + options.prefix;
  options.browsers.checks_host = listener.is_loopback() || !options.browsers.hosts.empty();
  Storage storage(storage_options);

  // The server comes first, so that it answers during a download, and ends first.
  std::optional<ModelPool> pool;
  Server server(std::move(listener), std::move(options), keys, storage);
  const PoolOptions pool_options = pool_options_of(flags, storage_options.applied_to(model_flags.options));
  pool.emplace(pool_options, storage);
  if (pool_options.first_is_default) pool->acquire(0, [](const Bell& bell) { wait_for_any({bell.awaited()}); });
  const SignalBells signals;
  server.start(*pool);
  announce(*pool, url, keys);

  while (wait_for_any({signals.stop.awaited(), signals.reload.awaited()}) != 0) {
    signals.reload.silence();
    reload_keys(keys);
  }
  signals.stop.silence();
  log_info("Stopping. Requests under way have {} s to finish; a second signal ends them now.",
           flags.drain_time.count());
  server.drain(Clock::now() + flags.drain_time, signals.stop);
  if (const auto cache = storage.cache_status(); cache && cache->queued_bytes > 0)
    log_info("The disk cache has {} s to take what is left; a further signal ends that.", kLongestEnd);
}

Reader into_list(std::vector<std::string>& list) {
  return [&list](const std::string& value) {
    for (const std::string& item : split_list(value)) {
      if (trimmed(item).empty())
        fail("A list of keys, origins or hosts has an empty entry. Check for an unset variable.");
      list.emplace_back(trimmed(item));
    }
  };
}

Reader into_seconds(std::chrono::seconds& target, int64_t lowest) {
  return [&target, lowest](const std::string& value) {
    target = std::chrono::seconds(read_integer(value, lowest, kLongestWait));
  };
}

std::string read_prefix(std::string text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains("/-_.~", std::string(1, static_cast<char>(letter)));
  };
  if (!std::ranges::all_of(text, is_plain) || contains(text, "//"))
    throw Expected("a path of letters, digits and /-_.~");
  if (text.ends_with('/')) text.pop_back();
  return text.empty() || text.starts_with('/') ? text : "/" + text;
}

void declare_network(Command& command, ServeFlags& flags) {
  ServerOptions& server = flags.server;
  command.section("Network and access");
  command.option("--host", "HOST", "The address to listen on (127.0.0.1)", into_text(flags.host));
  command.option("--port", "N", "The port (8080); 0 takes a free one", into_integer(flags.port, 0, UINT16_MAX));
  command.option("--api-key", "KEY,...", "Keys that clients must send", into_list(flags.keys));
  command.option("--api-key-file", "FILE", "Lines of 'key [name [tenant]]', reloaded on SIGHUP",
                 into_text(flags.key_file));
  command.option("--cors-origins", "ORIGIN,...", "Web origins that may use the server; * for all",
                 into_list(server.browsers.origins));
  command.option("--allow-host", "NAME,...", "Further names by which the server may be reached",
                 into_list(server.browsers.hosts));
  command.option("--api-prefix", "PREFIX", "What every route's path begins with, as in /llm",
                 [&](const std::string& value) { server.prefix = read_prefix(value); });
  command.flag("--webui,--ui", "Serve the web page (default)", server.serves_page);
  command.flag("--no-webui,--no-ui", "Do not", server.serves_page, false);
  command.flag("--slots", "Serve /slots and /cache (default)", server.serves_slots);
  command.flag("--no-slots", "Do not", server.serves_slots, false);
  command.flag("--metrics", "Serve /metrics (default)", server.serves_metrics);
  command.flag("--no-metrics", "Do not", server.serves_metrics, false);
  command.option("--ssl-key-file", "FILE", "A private key in PEM, for TLS", into_text(flags.tls.key));
  command.option("--ssl-cert-file", "FILE", "Its certificate chain in PEM", into_text(flags.tls.certificate));

  command.section("Limits");
  command.option("--max-body", "SIZE", "The largest request, in MiB or as in 1G (32)",
                 [&](const std::string& value) { server.limits.body = read_mebibytes(value); });
  command.option("--max-queue", "N", "Requests that may wait beyond -np (256)", into_integer(flags.longest_queue, 0));
  command.option("--max-connections", "N", "Open connections (1024)",
                 into_integer(server.limits.connections, 1, 100'000));
  command.option("-to,--timeout", "SECONDS", "Patience with a client that neither sends nor reads (30)",
                 into_seconds(server.limits.patience, 1));
  command.option("--drain-timeout", "SECONDS", "Time for requests to finish after SIGTERM (30)",
                 into_seconds(flags.drain_time, 0));
  command.option("--sse-ping-interval", "SECONDS", "The longest silence in a stream (10); -1 for no heartbeat",
                 [&](const std::string& value) {
                   const double seconds = value == "-1" ? kLongestWait : read_real(value);
                   if (!(seconds >= 0.01 && seconds <= kLongestWait))
                     throw Expected("a number of seconds from 0.01, or -1");
                   server.longest_silence = std::chrono::milliseconds(static_cast<int64_t>(1000 * seconds));
                 });
}

void declare_chat(Command& command, ServeFlags& flags) {
  ModelDefaults& defaults = flags.defaults;
  command.section("Chat");
  command.option("--chat-template-file", "FILE", "A Jinja template in place of the model's",
                 into_text(flags.template_file));
  command.option("--chat-template-kwargs", "JSON", "Further variables for the template", [&](const std::string& value) {
    defaults.template_variables = parse_json(value, "--chat-template-kwargs");
    if (!defaults.template_variables.is_object()) throw Expected("a JSON object");
  });
  command.option("--reasoning-format", "NAME",
                 "auto or deepseek: reasoning has its own field; none: it stays in the text",
                 [&](const std::string& value) {
                   defaults.reasoning.is_inline = read_choice(value, {"none", "auto", "deepseek"}) == 0;
                 });
  command.option("-rea,--reasoning", "on|off|auto", "Whether the model reasons, unless a request says",
                 [&](const std::string& value) {
                   const size_t choice = read_choice(value, {"on", "off", "auto"});
                   defaults.reasoning.enabled = choice == 2 ? std::nullopt : std::optional(choice == 0);
                 });
  command.option("--reasoning-effort", "LEVEL", "For requests that name none", [&](const std::string& value) {
    read_choice(value, {"none", "minimal", "low", "medium", "high", "xhigh", "max"});
    defaults.reasoning.effort = value;
  });
  command.option("--reasoning-budget", "N", "The most tokens of reasoning (-1: no limit)",
                 into_integer(defaults.reasoning.budget, -1));
  command.flag("--pre-encode", "While idle, evaluate each conversation's next turn (default)", defaults.pre_encodes);
  command.flag("--no-pre-encode", "Do not", defaults.pre_encodes, false);
  command.flag("--cache-prompt", "Reuse cached prefixes (default)", flags.reuses_cache);
  command.flag("--no-cache-prompt", "Do not, unless a request asks; for measuring", flags.reuses_cache, false);
}

}  // namespace

void add_serve(Command& parent) {
  Command command = parent.subcommand("serve", "Answer OpenAI's, Anthropic's and llama-server's clients over HTTP");
  ServeFlags& flags = command.runs(serve);
  flags.model.options.parallel = kUsualParallel;
  flags.model.options.memory.outputs = kScoredRows;
  flags.models.declare(command);
  flags.model.declare_options(command);
  flags.model.declare_speculation(command);
  flags.ranks.declare(command);
  flags.model.declare_pooling(command);
  flags.storage.declare(command);
  command.option("--slot-save-path", "DIR", "The folder of /slots/ID?action=save and restore",
                 into_path(flags.server.slot_folder));
  declare_network(command, flags);
  declare_chat(command, flags);
  command.section("Defaults for requests");
  flags.generation.declare(command);
  flags.llama_server.declare(command);
}

}  // namespace samovar::cli
