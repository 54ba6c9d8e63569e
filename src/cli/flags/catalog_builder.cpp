#include "cli/flags/catalog_builder.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/log.h"
#include "base/strings.h"
#include "cli/flags/models_folder.h"
#include "cli/flags/preset_file.h"
#include "models/families.h"

namespace samovar::cli {
namespace {

using SharedFlags = std::shared_ptr<const ServeFlags>;

// An embedding model seldom sees a text twice, so it leaves most of the spare KV cache to the models that generate.
constexpr uint64_t kSpareCacheForPooling = 256 * kMiB;

// A fresh copy of serve's flags with an empty action. It gives one model its own ServeFlags, by parsing the command
// line again together with the model's preset.
class ServeFlagParser {
 public:
  ServeFlagParser() { flags_.declare(serve_); }

  const FlagTable& flag_table() const { return serve_.flag_table(); }

  // Call this only once for each parser.
  SharedFlags read(std::span<char* const> arguments, std::span<const Setting> settings) {
    program_.run(arguments, settings);
    return std::make_shared<ServeFlags>(flags_);
  }

  SharedFlags read_without_command_line(std::span<const Setting> settings) {
    std::string word = "serve";
    return read(std::array{word.data()}, settings);
  }

 private:
  Command program_{"samovar", "", ""};
  Command serve_ = program_.subcommand("serve", "");
  ServeFlags& flags_ = serve_.runs<ServeFlags>([](const ServeFlags&) {});
};

CatalogEntry catalog_entry_for(const SharedFlags& flags, ModelOptions options) {
  options.memory.caps_context = true;
  options.memory.buffers += NoteCache::kMaxBytes;
  const auto open = [flags](const CatalogEntry& offered) {
    const ServiceSetup setup{.name = offered.name,
                             .template_of = [&](const Model& model) { return flags->template_of(model); },
                             .defaults_of = [&](const Model& model) { return flags->defaults_of(model); }};
    return std::make_shared<Service>(offered.path, offered.options, setup);
  };
  return {.tags = flags->models.tags,
          .options = std::move(options),
          .open = open,
          .sleep_after = flags->models.sleep_after};
}

void make_default(Catalog& catalog, const std::string& name) {
  std::vector<CatalogEntry>& models = catalog.models;
  try {
    const auto chosen = models.begin() + (&catalog.choose_exactly(name) - models.data());
    std::rotate(models.begin(), chosen, chosen + 1);
  } catch (const Error& error) {
    fail("--default-model is {}. {}", name, error.what());
  }
  catalog.first_is_default = true;
  models.front().loads_at_start = true;
}

Catalog catalog_of_one(const SharedFlags& flags, const ModelOptions& options) {
  const ModelListFlags& list = flags->models;
  CatalogEntry entry = catalog_entry_for(flags, options);
  entry.name = list.aliases.empty() ? list.first_source().name() : list.aliases.front();
  entry.aliases = list.aliases;
  entry.path = list.first_source().locate(runnable_with(entry.options));
  entry.options.vision = list.first_source().with_projector(entry.options.vision, entry.path);
  Catalog catalog{.models = {entry}};
  make_default(catalog, list.default_name.value_or(entry.name));
  return catalog;
}

// With several models, --embeddings, --reranking and --pooling on the command line or in [*] apply only to the models
// that they suit. `given` includes those flags. `own` comes from the model's preset alone, and `capability` is what the
// model does under `own`.
Purpose effective_purpose(const Purpose& given, const Purpose& own, Capability capability, bool any_model_pools) {
  if (given.pooling == Pooling::rank || capability == Capability::reranking) return own;
  if (capability == Capability::generation) return any_model_pools ? own : given;
  return given.pooling ? given : own;
}

// Builds the catalog for several models. Most of them are loaded only when a request names them, so each is checked
// here from its headers, to report at the start what would fail then.
class CatalogBuilder {
 public:
  CatalogBuilder(SharedFlags flags, std::span<char* const> arguments, StorageOptions storage, SharedMemory shared)
      : flags_(std::move(flags)), arguments_(arguments), storage_(std::move(storage)), shared_(std::move(shared)) {}

  Catalog build() &&;

 private:
  struct Candidate {
    std::string name;
    ModelSource source;
    bool is_required = false;
    std::optional<std::filesystem::path> projector;  // in its subfolder of --models-dir
    Preset preset;
    SharedFlags flags;    // from the command line, its preset and [*]
    Purpose own_purpose;  // this and own_overrides come from its preset alone
    Settings own_overrides = ModelOptions().overrides;
    Capability capability = Capability::generation;  // under own_purpose
    CatalogEntry entry;
    uint64_t peak_host_bytes = 0;  // the most memory that it can take, in bytes, as the pool counts it
  };

  void gather_candidates(const PresetFile& presets);
  void read_flags(Candidate& candidate, const Preset& for_all) const;
  void filter_candidates(const std::function<void(Candidate&)>& step);
  void open_headers(Candidate& candidate) const;
  void restrict_shared_flags();
  static void check(Candidate& candidate);
  void leave_room_for_pooling();
  void add_to_catalog(const Candidate& candidate);
  void finish_catalog();

  SharedFlags flags_;
  std::span<char* const> arguments_;
  StorageOptions storage_;
  SharedMemory shared_;
  std::vector<Candidate> candidates_;
  bool serves_downloads_ = false;
  Catalog catalog_;
};

void CatalogBuilder::gather_candidates(const PresetFile& presets) {
  const ModelListFlags& list = flags_->models;
  for (const ModelSource& source : list.sources()) candidates_.push_back({source.name(), source, true});
  serves_downloads_ = candidates_.empty() && !list.folder && presets.models.empty();
  if (list.folder || serves_downloads_) {
    for (const FoundModel& found : list.folder ? models_in(*list.folder) : downloaded_models())
      candidates_.push_back({.name = found.name, .source = {.path = found.path}, .projector = found.projector});
  }
  for (const Preset& preset : presets.models) {
    // llama-server takes a quant's name in either case.
    auto found = std::ranges::find_if(candidates_, [&](const Candidate& other) {
      return other.preset.name.empty() && is_name_of_model(lower_cased(preset.name), lower_cased(other.name));
    });
    if (found == candidates_.end()) found = candidates_.insert(found, {preset.name});
    if (preset.source != ModelSource()) {
      found->source = preset.source;
      found->projector.reset();
    }
    found->preset = preset;
  }
  for (Candidate& candidate : candidates_) {
    if (!candidate.preset.loads_at_start) candidate.preset.loads_at_start = presets.for_all.loads_at_start;
  }
}

void CatalogBuilder::read_flags(Candidate& candidate, const Preset& for_all) const {
  const Preset& preset = candidate.preset;
  if (preset.unsupported_flag_error) fail("{}", *preset.unsupported_flag_error);
  if (!preset.settings.empty()) {
    ServeFlagParser reader;
    const SharedFlags own = reader.read_without_command_line(preset.settings);
    own->llama_server.report();
    candidate.own_overrides = own->model.options.overrides;
    const FlagTable& flag_table = reader.flag_table();
    const auto sets_purpose = [&](const Setting& line) {
      return flag_table.find(line)->section == flag_table.flags.at("--pooling").section;
    };
    if (std::ranges::any_of(preset.settings, sets_purpose)) candidate.own_purpose = own->model.options.purpose;
  }
  std::vector<Setting> settings = preset.settings;
  settings.insert(settings.end(), for_all.settings.begin(), for_all.settings.end());
  candidate.flags = settings.empty() ? flags_ : ServeFlagParser().read(arguments_, settings);

  CatalogEntry& entry = candidate.entry;
  entry = catalog_entry_for(candidate.flags, shared_.applied_to(storage_.applied_to(candidate.flags->model.options)));
  entry.name = candidate.name;
  entry.aliases = preset.aliases;
  entry.loads_at_start = preset.loads_at_start.value_or(false);
  for (const Setting& line : settings) entry.preset += fmt::format("{}={}\n", line.key, line.value);
}

// Runs `step` on each candidate. If it throws, the candidate is left out with a warning, unless it is required.
void CatalogBuilder::filter_candidates(const std::function<void(Candidate&)>& step) {
  for (Candidate& candidate : std::exchange(candidates_, {})) {
    try {
      step(candidate);
      candidates_.push_back(std::move(candidate));
    } catch (const MalformedValue&) {
      throw;  // a mistake in the preset file is fatal, like an unknown key
    } catch (const Error& error) {
      const std::string place = candidate.preset.place.empty() ? "" : candidate.preset.place + ": ";
      if (candidate.is_required || candidate.preset.loads_at_start.value_or(false))
        fail("{}{} cannot be served. {}", place, candidate.name, error.what());
      log_warning("{}{} is not served. {}", place, candidate.name, error.what());
      catalog_.left_out.push_back({candidate.name, error.what()});
    }
  }
}

void CatalogBuilder::open_headers(Candidate& candidate) const {
  CatalogEntry& entry = candidate.entry;
  if (candidate.source != ModelSource()) {
    ModelOptions options = entry.options;
    options.overrides = candidate.own_overrides;
    options.purpose = candidate.own_purpose;
    entry.path = candidate.source.locate(runnable_with(options));
  } else if (const auto cached = contains(entry.name, "/") ? find_cached_model(entry.name) : std::nullopt) {
    entry.path = *cached;
  } else {
    fail("No model has that name. Give the section a model or an hf-repo, or put what is for all models under [*].");
  }
  VisionOptions& vision = entry.options.vision;
  if (vision.is_on && !vision.projector) vision.projector = candidate.projector;
  vision = candidate.source.with_projector(vision, entry.path);
  const Checkpoint checkpoint = Checkpoint::open(entry.path, candidate.own_overrides);
  candidate.capability = capability_of(pooling_of(checkpoint, candidate.own_purpose));
}

// Restricts flags that were given for all models to those that they suit. RoPE flags and other overrides are for the
// models that generate, if there are any.
void CatalogBuilder::restrict_shared_flags() {
  const auto pools = [](const Candidate& each) { return each.capability != Capability::generation; };
  const bool any_pools = std::ranges::any_of(candidates_, pools);
  const bool all_pool = std::ranges::all_of(candidates_, pools);
  for (Candidate& candidate : candidates_) {
    ModelOptions& options = candidate.entry.options;
    options.purpose = effective_purpose(options.purpose, candidate.own_purpose, candidate.capability, any_pools);
    if (!pools(candidate)) continue;
    if (!all_pool) options.overrides = candidate.own_overrides;
    if (options.memory.spare_cache == MemoryOptions().spare_cache) options.memory.spare_cache = kSpareCacheForPooling;
  }
}

void CatalogBuilder::check(Candidate& candidate) {
  CatalogEntry& entry = candidate.entry;
  const Model model(entry.path, entry.options);
  require_fit(model.memory());
  candidate.flags->check_template(model);
  candidate.flags->defaults_of(model);
  entry.facts = ModelFacts::of(model);
  candidate.peak_host_bytes = model.memory().peak_host_bytes();
}

// Without -c, a model that generates takes the longest context that fits, so every embedding or reranking request would
// unload it. This shortens its context to leave room for the largest embedder and reranker.
void CatalogBuilder::leave_room_for_pooling() {
  std::map<Capability, uint64_t> largest;
  for (const Candidate& each : candidates_)
    largest[each.capability] = std::max(largest[each.capability], each.peak_host_bytes);
  const uint64_t room = largest[Capability::embedding] + largest[Capability::reranking];
  if (room == 0 || room > shared_.budget / 2) return;
  for (Candidate& candidate : candidates_) {
    CatalogEntry& entry = candidate.entry;
    const bool has_room = shared_.program + candidate.peak_host_bytes + room <= shared_.budget;
    if (candidate.capability != Capability::generation || entry.options.memory.context || has_room) continue;
    ModelOptions smaller = entry.options;
    smaller.memory.budget = shared_.budget - room;
    const Model model(entry.path, smaller);
    if (!model.memory().fits() || !model.memory().repacks() || model.context() >= entry.facts.value().context) continue;
    entry.options.memory.longest_default_context = model.context();
    entry.facts = ModelFacts::of(model);
    log_info("{} gets {} tokens of context, which leaves room to embed and rerank. Set it with -c.", entry.name,
             model.context());
  }
}

void CatalogBuilder::add_to_catalog(const Candidate& candidate) {
  const CatalogEntry& entry = candidate.entry;
  std::vector<std::string> names = entry.aliases;
  names.insert(names.begin(), entry.name);
  for (const std::string& name : names) {
    const CatalogEntry* const other = catalog_.named(name);
    if (other == nullptr) continue;
    std::error_code ignored;
    if (is_name_of_model(entry.name, other->name) && equivalent(other->path, entry.path, ignored)) return;
    fail("Both {} and {} would be served as {}. Rename one.", other->path.string(), entry.path.string(), name);
  }
  catalog_.models.push_back(entry);
}

void CatalogBuilder::finish_catalog() {
  const ModelListFlags& list = flags_->models;
  std::vector<CatalogEntry>& models = catalog_.models;
  if (models.empty() && (list.folder || list.preset_file))
    fail("{} holds no model that can be served.", (list.folder ? list.folder : list.preset_file).value().string());
  if (models.empty()) {
    fail("No model is downloaded. Name one with -m PATH or -hf OWNER/REPO, or a folder of them with --models-dir.");
  }
  if (serves_downloads_) log_info("No model is named, so the downloaded ones are served.");
  if (list.default_name) make_default(catalog_, *list.default_name);
  const size_t most = list.max_loaded == 0 ? models.size() : std::min(list.max_loaded, models.size());
  if (const size_t count = std::ranges::count_if(models, &CatalogEntry::loads_at_start); count > most)
    fail("{} models are to be loaded at the start, but --models-max is {}. Raise it.", count, most);
  for (CatalogEntry& entry : models) entry.options.memory.max_models = most;
}

Catalog CatalogBuilder::build() && {
  const std::optional<std::filesystem::path>& file = flags_->models.preset_file;
  const PresetFile presets = file ? PresetFile::read(*file, ServeFlagParser().flag_table()) : PresetFile();
  if (!presets.for_all.settings.empty())
    ServeFlagParser().read_without_command_line(presets.for_all.settings)->llama_server.report();
  gather_candidates(presets);

  filter_candidates([&](Candidate& candidate) { read_flags(candidate, presets.for_all); });
  filter_candidates([this](Candidate& candidate) { open_headers(candidate); });
  restrict_shared_flags();
  filter_candidates(check);
  leave_room_for_pooling();
  filter_candidates([this](const Candidate& candidate) { add_to_catalog(candidate); });
  finish_catalog();
  return std::move(catalog_);
}

}  // namespace

PoolOptions pool_options_of(const ServeFlags& flags, const ModelOptions& options, const StorageOptions& storage,
                            size_t request_memory, std::span<char* const> arguments) {
  const ModelListFlags& list = flags.models;
  const SharedFlags kept = std::make_shared<ServeFlags>(flags);
  PoolOptions pool{.max_loaded = list.max_loaded, .max_queue = flags.max_queue, .autoloads = list.autoloads};
  if (list.names_one_model()) {
    ModelOptions alone = storage.applied_to(options);
    alone.memory.buffers += request_memory;
    pool.catalog = catalog_of_one(kept, alone);
    return pool;
  }
  if (!list.aliases.empty() || options.draft_model || options.vision.projector)
    fail("--alias, -md and --mmproj are for a single model. Name one, or give them in its section of --models-preset.");
  if (options.ranks.link) fail("Several ranks serve one model. Name one, or leave out mpirun.");
  auto shared = SharedMemory::measure(options);
  shared.program += request_memory;
  pool.shared = shared;
  pool.read_catalog = [=] { return CatalogBuilder(kept, arguments, storage, shared).build(); };
  pool.catalog = pool.read_catalog();
  const Purpose& purpose = options.purpose;
  if (purpose.pooling || purpose.kind == Purpose::Kind::embedding)
    log_info("Among several models, --embeddings, --reranking and --pooling reach only those that they suit.");
  return pool;
}

}  // namespace samovar::cli
