#include "cli/flags/model_offers.h"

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

// An embedder seldom sees a text twice, so it leaves the spare cache to the models that chat.
constexpr uint64_t kSpareCacheForPooling = 256 * kMiB;

// Serve's flags once more, outside the running command.
class FlagRereader {
 public:
  FlagRereader() { flags_.declare(serve_); }

  const Environment& environment() const { return serve_.environment(); }

  // Only once.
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

OfferedModel offer_with(const SharedFlags& flags, ModelOptions options) {
  options.memory.caps_context = true;
  options.memory.buffers += NoteCache::kMostBytes;
  const auto open = [flags](const OfferedModel& offered) {
    const ServiceSetup setup{.name = offered.name,
                             .template_of = [&](const Model& model) { return flags->template_of(model); },
                             .defaults_of = [&](const Model& model) { return flags->defaults_of(model); }};
    return std::make_shared<Service>(offered.path, offered.options, setup);
  };
  return {.tags = flags->models.tags,
          .options = std::move(options),
          .open = open,
          .longest_idle = flags->models.longest_idle};
}

void make_default(Catalog& catalog, const std::string& name) {
  std::vector<OfferedModel>& models = catalog.models;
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
  OfferedModel offer = offer_with(flags, options);
  offer.name = list.aliases.empty() ? list.first_source().name() : list.aliases.front();
  offer.aliases = list.aliases;
  offer.path = list.first_source().locate(runnable_with(offer.options));
  Catalog catalog{.models = {offer}};
  make_default(catalog, list.default_name.value_or(offer.name));
  return catalog;
}

// --embeddings, --reranking and --pooling may have been given for all models, and reach only those that they can mean.
// `own` is from the model's preset alone, and makes it a model that `does` this.
Purpose purpose_among_several(const Purpose& given, const Purpose& own, Capability does, bool any_model_pools) {
  if (given.pooling == Pooling::rank || does == Capability::reranking) return own;
  if (does == Capability::generation) return any_model_pools ? own : given;
  return given.pooling ? given : own;
}

// Of several models, most are loaded only when a request names them. What would fail then should fail now.
class CatalogReader {
 public:
  CatalogReader(SharedFlags flags, std::span<char* const> arguments, StorageOptions storage, SharedMemory shared)
      : flags_(std::move(flags)), arguments_(arguments), storage_(std::move(storage)), shared_(std::move(shared)) {}

  Catalog read() &&;

 private:
  struct Candidate {
    std::string name;
    ModelSource source;
    bool is_required = false;
    Preset preset;
    SharedFlags flags;    // with its preset, and [*]
    Purpose own_purpose;  // these two are from its preset alone
    Settings own_overrides = ModelOptions().overrides;
    Capability does = Capability::generation;  // with its own purpose
    OfferedModel offer;
    uint64_t most_held = 0;  // bytes, as the pool counts it
  };

  void gather_candidates(const PresetFile& presets);
  void read_flags(Candidate& candidate, const Preset& for_all) const;
  void keep_those_that_pass(const std::function<void(Candidate&)>& step);
  void open_headers(Candidate& candidate) const;
  void fit_flags_to_mixture();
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

void CatalogReader::gather_candidates(const PresetFile& presets) {
  const ModelListFlags& list = flags_->models;
  for (const ModelSource& source : list.sources()) candidates_.push_back({source.name(), source, true});
  serves_downloads_ = candidates_.empty() && !list.folder && presets.models.empty();
  if (list.folder || serves_downloads_) {
    for (const FoundModel& found : list.folder ? models_in(*list.folder) : downloaded_models())
      candidates_.push_back({found.name, {.path = found.path}});
  }
  for (const Preset& preset : presets.models) {
    // llama-server takes a quant's name in either case.
    auto found = std::ranges::find_if(candidates_, [&](const Candidate& other) {
      return other.preset.name.empty() && is_name_of_model(lower_cased(preset.name), lower_cased(other.name));
    });
    if (found == candidates_.end()) found = candidates_.insert(found, {preset.name});
    if (preset.source != ModelSource()) found->source = preset.source;
    found->preset = preset;
  }
  for (Candidate& candidate : candidates_) {
    if (!candidate.preset.loads_at_start) candidate.preset.loads_at_start = presets.for_all.loads_at_start;
  }
}

void CatalogReader::read_flags(Candidate& candidate, const Preset& for_all) const {
  const Preset& preset = candidate.preset;
  if (preset.obstacle) fail("{}", *preset.obstacle);
  if (!preset.settings.empty()) {
    FlagRereader reader;
    const SharedFlags own = reader.read_without_command_line(preset.settings);
    own->llama_server.report();
    candidate.own_overrides = own->model.options.overrides;
    const Environment& environment = reader.environment();
    const auto sets_purpose = [&](const Setting& line) {
      return environment.find(line)->section == environment.flags.at("--pooling").section;
    };
    if (std::ranges::any_of(preset.settings, sets_purpose)) candidate.own_purpose = own->model.options.purpose;
  }
  std::vector<Setting> settings = preset.settings;
  settings.insert(settings.end(), for_all.settings.begin(), for_all.settings.end());
  candidate.flags = settings.empty() ? flags_ : FlagRereader().read(arguments_, settings);

  OfferedModel& offer = candidate.offer;
  offer = offer_with(candidate.flags, shared_.applied_to(storage_.applied_to(candidate.flags->model.options)));
  offer.name = candidate.name;
  offer.aliases = preset.aliases;
  offer.loads_at_start = preset.loads_at_start.value_or(false);
  for (const Setting& line : settings) offer.preset += fmt::format("{}={}\n", line.key, line.value);
}

void CatalogReader::keep_those_that_pass(const std::function<void(Candidate&)>& step) {
  for (Candidate& candidate : std::exchange(candidates_, {})) {
    try {
      step(candidate);
      candidates_.push_back(std::move(candidate));
    } catch (const MalformedValue&) {
      throw;  // a mistake in the file, as an unknown key is
    } catch (const Error& error) {
      const std::string place = candidate.preset.place.empty() ? "" : candidate.preset.place + ": ";
      if (candidate.is_required || candidate.preset.loads_at_start.value_or(false))
        fail("{}{} cannot be served. {}", place, candidate.name, error.what());
      log_warning("{}{} is not served. {}", place, candidate.name, error.what());
      catalog_.left_out.push_back({candidate.name, error.what()});
    }
  }
}

void CatalogReader::open_headers(Candidate& candidate) const {
  OfferedModel& offer = candidate.offer;
  if (candidate.source != ModelSource()) {
    ModelOptions options = offer.options;
    options.overrides = candidate.own_overrides;
    options.purpose = candidate.own_purpose;
    offer.path = candidate.source.locate(runnable_with(options));
  } else if (const auto cached = contains(offer.name, "/") ? find_cached_model(offer.name) : std::nullopt) {
    offer.path = *cached;
  } else {
    fail("No model has that name. Give the section a model or an hf-repo, or put what is for all models under [*].");
  }
  const Checkpoint checkpoint = Checkpoint::open(offer.path, candidate.own_overrides);
  candidate.does = capability_of(pooling_of(checkpoint, candidate.own_purpose));
}

// RoPE flags that are given for all are meant for the models that chat, if there are any.
void CatalogReader::fit_flags_to_mixture() {
  const auto pools = [](const Candidate& each) { return each.does != Capability::generation; };
  const bool any_pools = std::ranges::any_of(candidates_, pools);
  const bool all_pool = std::ranges::all_of(candidates_, pools);
  for (Candidate& candidate : candidates_) {
    ModelOptions& options = candidate.offer.options;
    options.purpose = purpose_among_several(options.purpose, candidate.own_purpose, candidate.does, any_pools);
    if (!pools(candidate)) continue;
    if (!all_pool) options.overrides = candidate.own_overrides;
    if (options.memory.spare_cache == MemoryOptions().spare_cache) options.memory.spare_cache = kSpareCacheForPooling;
  }
}

void CatalogReader::check(Candidate& candidate) {
  OfferedModel& offer = candidate.offer;
  const Model model(offer.path, offer.options);
  require_fit(model.memory());
  candidate.flags->check_template(model);
  candidate.flags->defaults_of(model);
  offer.facts = ModelFacts::of(model);
  candidate.most_held = model.memory().most_held();
}

// Without -c, a model that chats takes the longest context that fits, and each search would then unload it.
void CatalogReader::leave_room_for_pooling() {
  std::map<Capability, uint64_t> largest;
  for (const Candidate& each : candidates_) largest[each.does] = std::max(largest[each.does], each.most_held);
  const uint64_t room = largest[Capability::embedding] + largest[Capability::reranking];
  if (room == 0 || room > shared_.budget / 2) return;
  for (Candidate& candidate : candidates_) {
    OfferedModel& offer = candidate.offer;
    const bool has_room = shared_.program + candidate.most_held + room <= shared_.budget;
    if (candidate.does != Capability::generation || offer.options.memory.context || has_room) continue;
    ModelOptions smaller = offer.options;
    smaller.memory.budget = shared_.budget - room;
    const Model model(offer.path, smaller);
    if (!model.memory().fits() || !model.memory().repacks() || model.context() >= offer.facts.value().context) continue;
    offer.options.memory.longest_default_context = model.context();
    offer.facts = ModelFacts::of(model);
    log_info("{} gets {} tokens of context, which leaves room to embed and rerank. Set it with -c.", offer.name,
             model.context());
  }
}

void CatalogReader::add_to_catalog(const Candidate& candidate) {
  const OfferedModel& offer = candidate.offer;
  std::vector<std::string> names = offer.aliases;
  names.insert(names.begin(), offer.name);
  for (const std::string& name : names) {
    const OfferedModel* const other = catalog_.named(name);
    if (other == nullptr) continue;
    std::error_code ignored;
    if (is_name_of_model(offer.name, other->name) && equivalent(other->path, offer.path, ignored)) return;
    fail("Both {} and {} would be served as {}. Rename one.", other->path.string(), offer.path.string(), name);
  }
  catalog_.models.push_back(offer);
}

void CatalogReader::finish_catalog() {
  const ModelListFlags& list = flags_->models;
  std::vector<OfferedModel>& models = catalog_.models;
  if (models.empty() && (list.folder || list.preset_file))
    fail("{} holds no model that can be served.", (list.folder ? list.folder : list.preset_file).value().string());
  if (models.empty()) {
    fail("No model is downloaded. Name one with -m PATH or -hf OWNER/REPO, or a folder of them with --models-dir.");
  }
  if (serves_downloads_) log_info("No model is named, so the downloaded ones are served.");
  if (list.default_name) make_default(catalog_, *list.default_name);
  const size_t most = list.most_loaded == 0 ? models.size() : std::min(list.most_loaded, models.size());
  if (const size_t count = std::ranges::count_if(models, &OfferedModel::loads_at_start); count > most)
    fail("{} models are to be loaded at the start, but --models-max is {}. Raise it.", count, most);
  for (OfferedModel& offer : models) offer.options.memory.sharers = most;
}

Catalog CatalogReader::read() && {
  const std::optional<std::filesystem::path>& file = flags_->models.preset_file;
  const PresetFile presets = file ? PresetFile::read(*file, FlagRereader().environment()) : PresetFile();
  if (!presets.for_all.settings.empty())
    FlagRereader().read_without_command_line(presets.for_all.settings)->llama_server.report();
  gather_candidates(presets);

  keep_those_that_pass([&](Candidate& candidate) { read_flags(candidate, presets.for_all); });
  keep_those_that_pass([this](Candidate& candidate) { open_headers(candidate); });
  fit_flags_to_mixture();
  keep_those_that_pass(check);
  leave_room_for_pooling();
  keep_those_that_pass([this](const Candidate& candidate) { add_to_catalog(candidate); });
  finish_catalog();
  return std::move(catalog_);
}

}  // namespace

PoolOptions pool_options_of(const ServeFlags& flags, const ModelOptions& options, const StorageOptions& storage,
                            size_t request_memory, std::span<char* const> arguments) {
  const ModelListFlags& list = flags.models;
  const SharedFlags kept = std::make_shared<ServeFlags>(flags);
  PoolOptions pool{.most_loaded = list.most_loaded, .longest_queue = flags.longest_queue, .autoloads = list.autoloads};
  if (list.name_one_model()) {
    ModelOptions alone = storage.applied_to(options);
    alone.memory.buffers += request_memory;
    pool.catalog = catalog_of_one(kept, alone);
    return pool;
  }
  if (!list.aliases.empty() || options.draft_model)
    fail("--alias and -md are for a single model. Name one, or give them in its section of --models-preset.");
  if (options.ranks.link) fail("Several ranks serve one model. Name one, or leave out mpirun.");
  auto shared = SharedMemory::measure(options);
  shared.program += request_memory;
  pool.shared = shared;
  pool.read_catalog = [=] { return CatalogReader(kept, arguments, storage, shared).read(); };
  pool.catalog = pool.read_catalog();
  const Purpose& purpose = options.purpose;
  if (purpose.pooling || purpose.kind == Purpose::Kind::embedding)
    log_info("Among several models, --embeddings, --reranking and --pooling reach only those that they suit.");
  return pool;
}

}  // namespace samovar::cli
