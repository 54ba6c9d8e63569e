// The flags of samovar serve.
#pragma once

#include "cli/flags/generation_flags.h"
#include "cli/flags/llama_server_flags.h"
#include "cli/flags/log_flags.h"
#include "cli/flags/model_list_flags.h"
#include "cli/flags/rank_flags.h"
#include "cli/flags/storage_flags.h"
#include "cli/flags/template_flags.h"
#include "server/server.h"

namespace samovar::cli {

struct ServeFlags {
  std::string host = "127.0.0.1";
  uint16_t port = 8080;
  server::TlsFiles tls;
  std::vector<std::string> keys;
  std::vector<std::string> operator_keys;
  std::optional<std::filesystem::path> key_file;
  server::ServerOptions server;
  std::chrono::seconds drain_time{30};
  TemplateFlags templates;
  ModelDefaults defaults;
  bool reuses_cache = true;
  GenerationFlags generation;
  size_t max_queue = PoolOptions().max_queue;
  ModelListFlags models;
  ModelFlags model;
  RankFlags ranks;
  StorageFlags storage;
  LogFlags log;
  LlamaServerFlags llama_server;

  void declare(Command& command);

  ModelDefaults defaults_of(const Model& opened) const;  // without the name
  ChatTemplate template_of(const Model& opened) const;

  // Throws if the model's chat template is unusable. A model without one gets its warning later, when it is loaded.
  void check_template(const Model& opened) const;
};

}  // namespace samovar::cli
