#include "cli/flags/serve_flags.h"

#include <algorithm>

#include "base/strings.h"
#include "cli/flags/draft_flags.h"
#include "cli/flags/reply_flags.h"
#include "cli/flags/vision_flags.h"
#include "cli/picture_download.h"

namespace samovar::cli {
namespace {

using namespace server;

constexpr size_t kDefaultParallel = 16;
// Rows of logits in one step. With this many, a prompt with echo and logprobs is prefilled at full speed.
constexpr size_t kScoredRows = 64;
constexpr int64_t kMaxTimeoutSeconds = 1'000'000;

Reader into_list(std::vector<std::string>& list) {
  return [&list](const std::string& value) {
    for (const std::string& item : split_list(value)) {
      if (trimmed(item).empty())
        fail("A list of keys, origins or hosts has an empty entry. Check for an unset variable.");
      list.emplace_back(trimmed(item));
    }
  };
}

Reader into_seconds(std::chrono::seconds& target) {
  return [&target](const std::string& value) {
    target = std::chrono::seconds(read_integer(value, 0, kMaxTimeoutSeconds));
  };
}

// Command lines for llama-server say "never" with 0, -1 or a huge number.
Reader into_timeout(std::chrono::seconds& target) {
  return [&target](const std::string& value) {
    const int64_t seconds = read_integer(value, -1);
    target = std::chrono::seconds(seconds > 0 ? std::min(seconds, kMaxTimeoutSeconds) : kMaxTimeoutSeconds);
  };
}

Reader into_header(std::string& target) {
  return [&target](const std::string& value) {
    if (escape_controls(value) != value) throw Expected("a list on one line");
    target = value;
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

void declare_picture_urls(Command& command, PictureUrls& urls) {
  command.option("--media-path", "DIR", "Let clients name pictures below this folder, as file://NAME",
                 [&urls](const std::string& value) {
                   if (std::error_code ignored; !std::filesystem::is_directory(value, ignored))
                     throw Expected("a folder");
                   urls.folder = std::filesystem::absolute(value).lexically_normal();
                 });
  const auto hosts = std::make_shared<std::vector<std::string>>();
  command.option("--media-urls", "HOST[:PORT],...", "Fetch clients' pictures from these hosts; * for all public ones",
                 [&urls, hosts](const std::string& value) {
                   if (contains(value, "/")) throw Expected("hosts such as example.com, without a scheme or a path");
                   into_list (*hosts)(lower_cased(value));
                   urls.download = std::bind_front(download_picture, *hosts);
                 });
}

void declare_network(Command& command, ServeFlags& flags) {
  ServerOptions& server = flags.server;
  command.section("Network and access");
  command.option("--host", "HOST", "The address to listen on (127.0.0.1)", into_text(flags.host));
  command.option("--port", "N", "The port (8080); 0 takes a free one", into_integer(flags.port, 0, UINT16_MAX));
  command.option("--api-key", "KEY,...", "Keys that clients must send", into_list(flags.keys));
  command.option("--operator-key", "KEY,...", "Keys that may also load and unload models",
                 into_list(flags.operator_keys));
  command.option("--api-key-file", "FILE", "Lines of 'key [name [tenant [operator]]]', reloaded on SIGHUP",
                 into_text(flags.key_file));
  command.option("--cors-origins", "ORIGIN,...", "Web origins that may use the server; * for all",
                 into_list(server.browsers.origins));
  command.option("--cors-methods", "METHOD,...", "The methods that they may use (GET, POST, DELETE)",
                 into_header(server.browsers.methods));
  command.option("--cors-headers", "NAME,...", "The headers that they may send (*)",
                 into_header(server.browsers.headers));
  command.flag("--cors-credentials", "Let those origins send cookies", server.browsers.allows_credentials);
  command.flag("--no-cors-credentials", "Do not let them send cookies (default)", server.browsers.allows_credentials,
               false);
  command.option("--allow-host", "NAME,...", "Further names by which the server may be reached",
                 into_list(server.browsers.hosts));
  declare_picture_urls(command, server.picture_urls);
  command.option("--api-prefix", "PREFIX", "What every route's path begins with, as in /llm",
                 [&](const std::string& value) { server.prefix = read_prefix(value); });
  command.flag("--webui,--ui", "Serve the web page (default)", server.serves_page);
  command.flag("--no-webui,--no-ui", "Do not serve the web page", server.serves_page, false);
  command.flag("--slots", "Serve /slots and /cache (default)", server.serves_slots);
  command.flag("--no-slots", "Do not serve /slots and /cache", server.serves_slots, false);
  command.flag("--share-cache-text", "Let /cache show a tenant's text to all its callers, unless it has a cache_salt",
               server.shares_cache_text);
  command.flag("--metrics", "Serve /metrics (default)", server.serves_metrics);
  command.flag("--no-metrics", "Do not serve /metrics", server.serves_metrics, false);
  command.option("--ssl-key-file", "FILE", "A private key in PEM, for TLS", into_text(flags.tls.key));
  command.option("--ssl-cert-file", "FILE", "Its certificate chain in PEM", into_text(flags.tls.certificate));

  command.section("Limits");
  command.option("--max-body", "SIZE", "The largest request, in MiB or as in 1G (32)",
                 [&](const std::string& value) { server.limits.body = read_mebibytes(value); });
  command.option("--request-memory", "SIZE", "The part of --memory for bodies, prompts and replies (usually 1/16)",
                 [&](const std::string& value) {
                   server.request_memory = read_mebibytes(value);
                   if (server.request_memory < server::kMinRequestMemory) throw Expected("8 MiB or more");
                 });
  command.option("--max-queue", "N", "Requests that may wait beyond -np (256)", into_integer(flags.max_queue, 0));
  command.option("--max-connections", "N", "Open connections (1024)",
                 into_integer(server.limits.connections, 1, 100'000));
  command.option("-to,--timeout", "SECONDS",
                 "Timeout for a client that neither sends nor reads (30); 0 or -1 for no limit",
                 into_timeout(server.limits.patience));
  command.option("--drain-timeout", "SECONDS", "Time for requests to finish after SIGTERM (30)",
                 into_seconds(flags.drain_time));
  command.option("--sse-ping-interval", "SECONDS", "The longest silence in a stream (10); -1 for no heartbeat",
                 [&](const std::string& value) {
                   const auto longest = static_cast<double>(kLongestPingInterval.count());
                   const double seconds = value == "-1" ? longest : read_real(value);
                   if (!(seconds >= 0.01 && seconds <= longest)) throw Expected("a number of seconds from 0.01, or -1");
                   server.heartbeat_interval = std::chrono::milliseconds(static_cast<int64_t>(1000 * seconds));
                 });
}

void declare_chat(Command& command, ServeFlags& flags) {
  ModelDefaults& defaults = flags.defaults;
  command.section("Chat");
  flags.templates.declare(command);
  declare_reasoning(command, defaults);
  command.flag("--prefill-assistant", "Continue a last message from the assistant (default)",
               defaults.continues_assistant);
  command.flag("--no-prefill-assistant", "Answer such a message instead", defaults.continues_assistant, false);
  command.flag("--pre-encode", "While idle, prefill each conversation's next turn (default)", defaults.pre_encodes);
  command.flag("--no-pre-encode", "Do not prefill next turns", defaults.pre_encodes, false);
  command.flag("--cache-prompt", "Reuse cached prefixes (default)", flags.reuses_cache);
  command.flag("--no-cache-prompt", "Reuse no prefix unless a request asks; for benchmarks", flags.reuses_cache, false);
}

void declare_request_defaults(Command& command, ModelDefaults& defaults) {
  command.section("Defaults for requests");
  declare_output_format(command, defaults);
  command.flag("--spm-infill", "In /infill, put the suffix before the prefix", defaults.infills_suffix_first);
  command.option("--embd-normalize", "N", "The norm of embeddings (2); -1 for none",
                 into_integer(defaults.embedding_norm, -1));
}

}  // namespace

void ServeFlags::declare(Command& command) {
  model.options.parallel = kDefaultParallel;
  model.options.memory.outputs = kScoredRows;
  models.declare(command);
  model.declare_options(command);
  declare_drafts(command, model.options,
                 [this] { return models.names_one_model() ? models.first_source().hub_name : ""; });
  declare_vision(command, model.options.vision);
  ranks.declare(command);
  model.declare_pooling(command);
  storage.declare(command);
  command.option("--slot-save-path", "DIR", "The folder of /slots/ID?action=save and restore",
                 into_path(server.slot_folder));
  declare_network(command, *this);
  declare_chat(command, *this);
  declare_request_defaults(command, defaults);
  generation.declare(command);
  log.declare(command);
  llama_server.declare(command, model.options, generation);
}

// Sampling flags are not applied to an embedding or reranking model, since they may be meant for other models.
ModelDefaults ServeFlags::defaults_of(const Model& opened) const {
  ModelDefaults result = opened.pooling() ? defaults : generation.applied_to(defaults, opened);
  result.params.reuses_cache = reuses_cache;
  if (result.params.shift_keep_tokens) result.params.shift_keep_tokens = generation.max_tokens_to_keep();
  return result;
}

// An embedding or reranking model needs no chat template, and should get no warning for lacking one.
ChatTemplate ServeFlags::template_of(const Model& opened) const {
  if (opened.pooling()) return ChatTemplate::plain_transcript();
  return templates.template_for(opened.checkpoint());
}

void ServeFlags::check_template(const Model& opened) const {
  if (templates.are_given() || !find_chat_templates(opened.checkpoint()).empty()) template_of(opened);
}

}  // namespace samovar::cli
