#include "runtime/model.h"

#include <algorithm>

#include "backends/reference/reference_backend.h"
#include "base/log.h"
#include "base/remedy.h"
#include "base/strings.h"
#include "engine/drafts/draft_model.h"
#include "engine/drafts/multi_token_predictor.h"
#include "models/families.h"
#include "plan/op_members.h"
#include "runtime/checked_backend.h"
#include "runtime/placement/backend_factory.h"
#include "runtime/placement/memory_fit.h"
#include "runtime/prediction.h"
#include "runtime/ranks/gpu_ranks.h"
#include "runtime/ranks/leader.h"
#include "runtime/vision/picture_encoder.h"
#include "text/tokenizer/pre_tokenizer_detection.h"

namespace samovar {
namespace {

// Models of one family may differ in this many padding tokens at the end of their vocabularies.
constexpr size_t kPaddingTokens = 512;
// A draft token costs more in an MoE model, since it mostly reads experts that the step would otherwise skip.
constexpr double kMoeDraftTokenCost = 0.7;

// Warns if --quant could not give every quantizable matrix the wanted type.
void warn_if_unquantized(const Plan& plan, BlockType wanted) {
  size_t count = 0;
  size_t unconverted = 0;
  const auto count_matrix = [&](const Projection& projection) {
    const Weight& matrix = plan[projection.matrix];
    if (!matrix.is_quantizable) return;
    ++count;
    if (matrix.type != wanted) ++unconverted;
  };
  for (const Op& op : plan.ops) for_each_member<Projection>(op, count_matrix);
  if (unconverted == 0) return;
  log_warning(
      "{} of {} matrices are not made {}: they are quantized already, or their rows are no multiple of 32 long.",
      unconverted, count, format_of(wanted).name);
}

// The draft model's options. FP8 scales and the list of f16 layers belong to the target model, so they are dropped, and
// an FP8 cache becomes q8_0.
ModelOptions draft_model_options(const ModelOptions& options) {
  const auto unscaled = [](CacheType type) { return type == CacheType::f8_e4m3 ? CacheType::q8_0 : type; };
  return {.quantize = options.quantize,
          .cache = {unscaled(options.cache.key_type), unscaled(options.cache.value_type)},
          .ignores_unknown = options.ignores_unknown,
          .is_draft = true};
}

void check_pre_tokenizer(const Checkpoint& checkpoint) {
  if (const std::optional<std::string> objection = default_pre_tokenizer_error(checkpoint.settings())) {
    fail("{} Get a newer conversion, or {}.", *objection,
         remedy("run it with --override-kv tokenizer.ggml.pre=str:NAME. --ignore-unknown takes it as it is",
                "set 'ignore_unknown' to take it as it is"));
  }
}

ModelOptions with_thread_count(ModelOptions options, size_t count) {
  options.thread_count = count;
  return options;
}

}  // namespace

DraftFiles::DraftFiles(const ModelOptions& options, const Tokenizer& tokenizer)
    : checkpoint(Checkpoint::open(options.draft_model.value())),
      plan(plan_for(checkpoint, draft_model_options(options))) {
  const Tokenizer own = Tokenizer::load(checkpoint);
  for (size_t i = 0; i < std::min(own.size(), tokenizer.size()); ++i) {
    const auto token = id_at<TokenId>(i);
    if (own.piece(token) == tokenizer.piece(token) || i + kPaddingTokens >= std::max(own.size(), tokenizer.size()))
      continue;
    fail("The draft model {} has another vocabulary, from token {} on. Give -md a smaller model of the same family.",
         checkpoint.path().string(), i);
  }
}

Plan plan_for(const Checkpoint& checkpoint, const ModelOptions& options, const Checkpoint* prediction_file,
              const VisionModel* vision) {
  Plan plan = describe_with_prediction(checkpoint, prediction_file, options, vision != nullptr);
  if (!options.ignores_unknown && !options.is_draft) check_pre_tokenizer(checkpoint);
  if (options.draft_model && pooling_of(checkpoint, options.purpose))
    fail("A model that embeds or reranks generates no tokens for a draft model to predict. Leave out -md.");
  apply_cache_options(options.cache, plan);
  const bool default_cache = options.cache.key_type == CacheType::f16 && options.cache.value_type == CacheType::f16;
  if (options.backend == BackendKind::reference && !default_cache) {
    fail("The reference back end keeps its cache in 64-bit floats, not as {} and {}. Leave out -ctk and -ctv.",
         name_of(options.cache.key_type), name_of(options.cache.value_type));
  }
  if (options.backend == BackendKind::reference && options.device.names.value_or("none") != "none")
    fail("The reference back end runs on the CPU. Leave out --backend or --device.");
  if (options.backend == BackendKind::reference && options.ranks.link)
    fail("The reference back end runs in one process. Leave out --backend or mpirun.");
  if (options.repacks == false && options.quantize) {
    fail("With --no-repack, --quant would quantize the model again at every step. Use a quantized file.");
  }
  return plan;
}

MemoryPlan memory_for(const Plan& plan, const ModelOptions& options, uint64_t program, const DraftFiles* draft,
                      const VisionModel* vision) {
  MemoryOptions wanted = options.memory;
  const bool drafts = options.speculation.prompt_lookup || options.draft_model || plan.draft_pass;
  wanted.draft_tokens = drafts ? options.speculation.max_draft_tokens : 0;
  // A block drafts a few tokens for every request, so a low limit for one of them is not shared.
  if (plan.draft_pass) {
    const size_t for_all = std::min(options.parallel * wanted.draft_tokens, SpeculationOptions().max_draft_tokens);
    wanted.draft_tokens = std::max(wanted.draft_tokens, for_all);
  }
  wanted.outputs = std::max(wanted.outputs, options.parallel + wanted.draft_tokens);
  if (vision != nullptr && plan.needs_whole_spans()) wanted.whole_span = vision->max_tile_rows;
  const Extras extras{.draft_model = draft == nullptr ? nullptr : &draft->plan, .vision = vision};
  if (options.ranks.link) return fit_on_ranks(plan, options, wanted, program, extras);
  if (options.device.split == DeviceOptions::Split::tensor && options.backend == BackendKind::cpu)
    return fit_on_gpu_ranks(plan, options, wanted, program, extras);
  return fit_to_memory(plan, options, wanted, program, extras);
}

Model::Model(const std::filesystem::path& path, ModelOptions options)
    : checkpoint_(Checkpoint::open(path, options.overrides)),
      wanted_threads_(options.thread_count),
      threads_(options.thread_placement()),
      options_(with_thread_count(std::move(options), threads_.members.size())),
      prediction_file_(open_prediction_file(options_)),
      vision_(checkpoint_, options_),
      plan_(plan_for(checkpoint_, options_, prediction_file(), vision())),
      pooling_(pooling_of(checkpoint_, options_.purpose)),
      tokenizer_(Tokenizer::load(checkpoint_)),
      draft_(options_.draft_model && !prediction_file_ ? std::make_unique<DraftFiles>(options_, tokenizer_) : nullptr),
      memory_(fit_plan(plan_, checkpoint_, options_, options_.memory.program.value_or(resident_memory()),
                       {prediction_file(), draft_.get(), &vision_})) {
  if (draft_ && context() > draft_->plan.position_limit.value_or(SIZE_MAX)) {
    fail("The draft model has at most {} positions. Lower -c, or leave out -md.", *draft_->plan.position_limit);
  }
}

std::optional<cluster::Split> Model::split() const {
  if (options_.ranks.link) return options_.ranks.split;
  if (memory_.gpu_ranks.empty()) return std::nullopt;
  return cluster::Split{cluster::SplitMode::tensor, memory_.gpu_shares};
}

std::vector<const Checkpoint*> Model::checkpoints() const {
  std::vector all{&checkpoint_, draft_checkpoint(), projector_file()};
  std::erase(all, nullptr);
  return all;
}

bool Model::is_overwritten() const { return std::ranges::any_of(checkpoints(), &Checkpoint::is_overwritten); }

void Model::require_unchanged() const {
  for (const Checkpoint* checkpoint : checkpoints()) checkpoint->require_unchanged();
}

Request Model::make_request(std::vector<TokenId> prompt) const {
  Request request{.prompt = std::move(prompt),
                  .sampling = SamplingOptions::recommended_for(checkpoint_, plan_.vocabulary_size())};
  for (size_t token = 0; token < std::min(tokenizer_.size(), plan_.vocabulary_size()); ++token) {
    if (tokenizer_.ends_generation(id_at<TokenId>(token))) request.stop_tokens.push_back(id_at<TokenId>(token));
  }
  request.sampling.dry.is_break = token_contains_any({"\n", ":", "\"", "*"});
  request.sampling.infill.text_of = [this](TokenId token) -> std::optional<std::string_view> {
    if (tokenizer_.ends_generation(token)) return std::nullopt;
    return tokenizer_.is_control(token) ? "" : tokenizer_.piece(token);
  };
  if (!request.stop_tokens.empty()) request.sampling.infill.end = request.stop_tokens.front();
  return request;
}

std::function<bool(TokenId)> Model::token_contains_any(std::vector<std::string> texts) const {
  std::erase(texts, "");
  return [this, texts = std::move(texts)](TokenId token) {
    return std::ranges::any_of(texts, [&](const std::string& text) { return contains(tokenizer_.piece(token), text); });
  };
}

void Model::check(const Request& request) const {
  if (plan_.position_limit && request.prompt.size() > *plan_.position_limit) {
    fail("The prompt has {} tokens, but this model has at most {} positions. Shorten the prompt.",
         request.prompt.size(), *plan_.position_limit);
  }
  check_request(request, context(), plan_.vocabulary_size());
}

void Model::log_tower() const {
  const std::string& placeholder = vision()->placeholder;
  if (tokenizer_.encode_chat({placeholder}).size() > tokenizer_.opening().size() + 1)
    log_warning("The model has no token {}, so the vision tower is probably another model's.", placeholder);
  if (options_.memory.context || context() >= options_.memory.default_context(plan_)) return;
  log_info("Pictures take memory that could hold a longer context. {} gives it back.",
           remedy("--no-mmproj or a lower --image-max-tokens", "'no_pictures' or a lower 'picture_max_tokens'"));
}

void Model::log_choices() const {
  if (!options_.ranks.link) log_offload(memory_);
  if (!options_.ranks.link && offload().uses_cpu()) {
    log_info("Kernels: {}. Threads: {}.", options_.backend == BackendKind::cpu ? instruction_set() : "reference",
             options_.thread_count);
  }
  if (offload().uses_cpu()) log_placement(threads_);
  if (wanted_threads_ > options_.thread_count && wanted_threads_ != usable_core_count()) {
    log_warning("{} threads were asked for, but only {} can run at once here, so no more are used.", wanted_threads_,
                options_.thread_count);
  }
  if (!draft_ && options_.device.places_draft_first())
    log_info("-ngld and -devd have no effect without a draft model.");
  log_debug("{} of weights, a pool of up to {}.", format_bytes(memory_.weights), format_bytes(memory_.pool()));
  if (!memory_.repacks() && !options_.repacks) {
    log_warning(
        "The packed weights would not fit in {}, so they are read from the file at each step{}. That is slower.",
        format_bytes(memory_.budget), remedy(", as with --no-repack", ""));
  }
  if (plan_.draft_pass) log_info("Drafting with multi-token prediction.");
  if (!vision_.warning().empty()) log_warning("{}", vision_.warning());
  if (vision() != nullptr) log_tower();
  for (const std::string& note : plan_.notes) log_info("{}", note);
  if (options_.quantize) warn_if_unquantized(plan_, *options_.quantize);
  if (context() > plan_.trained_context) {
    log_warning("The model was trained on {} tokens of context. Expect nonsense beyond that.", plan_.trained_context);
  } else if (options_.memory.context > context()) {
    log_warning("The context is {} tokens, since the model has no more positions.", context());
  } else if (!options_.memory.context && context() == plan_.default_context() && context() < plan_.trained_context) {
    log_info("The context is {} tokens. {} allows up to {}, with LongRoPE's factors for long texts at every position.",
             context(), remedy("-c", "'context'"), plan_.trained_context);
  } else if (!options_.memory.context && context() < options_.memory.longest_default_context) {
    log_info("The context is {} tokens, {}. Set it with {}.", context(),
             context() == plan_.trained_context
                 ? "the model's own"
                 : fmt::format("which is what fits of the model's {}", plan_.trained_context),
             remedy("-c", "'context'"));
  }
}

// The draft model's back end needs no file check: wrong draft tokens are rejected, so they cannot change the reply.
std::unique_ptr<Backend> Model::start_backend(const CpuOptions& cpu) const {
  if (options_.ranks.link)
    return with_file_check(start_on_ranks(plan_, checkpoint_, memory_, options_.ranks, cpu), checkpoint_);
  if (!memory_.gpu_ranks.empty()) return with_file_check(start_on_gpu_ranks(plan_, memory_, cpu), checkpoint_);
  if (options_.backend == BackendKind::reference)
    return with_file_check(make_reference_backend(plan_, memory_.limits, options_.thread_count), checkpoint_);
  std::unique_ptr<Backend> backend = make_backend(plan_, memory_.limits, offload(), cpu);
  if (!offload().uses_gpu() && !cpu_steps_read_checkpoint(plan_, memory_.limits, cpu)) return backend;
  return with_file_check(std::move(backend), checkpoint_);
}

std::unique_ptr<MediaEncoder> Model::make_encoder() const {
  if (vision() == nullptr) return nullptr;
  const Checkpoint& weights = projector_file() != nullptr ? *projector_file() : checkpoint_;
  return std::make_unique<PictureEncoder>(*vision(), weights, memory_.tower_gpu, options_.backend, threads_);
}

Engine Model::start(const KvWatcher& watcher, Profile* profile) const {
  require_fit(memory_);
  if ((watcher || profile != nullptr) && options_.backend != BackendKind::cpu)
    fail("The reference back end cannot measure the cache or its ops. Leave out --backend.");
  if (watcher && offload().uses_gpu()) fail("Only the CPU back end can measure the cache. Leave out --device.");
  if (profile != nullptr && options_.ranks.link)
    fail("Only a single process can measure its ops. Leave out --profile.");
  if (profile != nullptr && split())
    fail("The ops of a model that is split by tensor cannot be measured. Leave out --profile or -sm.");
  require_unchanged();
  log_choices();
  const auto options_for = [team = std::make_shared<ThreadTeam>(threads_)](const Checkpoint& checkpoint) {
    return CpuOptions{.thread_count = team->size(),
                      .copied = [&checkpoint](std::span<const std::byte> bytes) { checkpoint.release(bytes); },
                      .team = team};
  };
  CpuOptions cpu = options_for(checkpoint_);
  if (prediction_file_) {
    cpu.copied = [this](std::span<const std::byte> bytes) {
      checkpoint_.release(bytes);
      prediction_file_->release(bytes);
    };
  }
  cpu.watcher = watcher;
  cpu.repacks = memory_.repacks();
  cpu.profile = profile;

  std::unique_ptr<DraftModel> draft;
  if (draft_) {
    const BackendLimits limits = draft_limits(draft_->plan, memory_.limits, options_.parallel);
    draft = std::make_unique<DraftModel>(
        make_backend(draft_->plan, limits, memory_.draft_offload, options_for(draft_->checkpoint)), limits,
        draft_->plan.vocabulary_size(), plan_.vocabulary_size());
  }
  SpeculationOptions speculation = options_.speculation;
  if (plan_.has_experts()) speculation.token_cost = kMoeDraftTokenCost;
  EngineOptions engine{.scheduling = {memory_.limits, options_.parallel, !plan_.position_limit, memory_.shape,
                                      plan_.is_causal(), plan_.needs_whole_spans()},
                       .speculation = speculation,
                       .vocabulary_size = plan_.vocabulary_size(),
                       .page_bytes = memory_.host.page,
                       .media_bytes = vision() != nullptr ? media_cache_bytes(*vision()) : 0};
  if (options_.ranks.link) engine.micro_batches = options_.ranks.micro_batch_count(plan_);
  std::unique_ptr<Backend> backend = start_backend(cpu);
  require_unchanged();
  auto predictor = plan_.draft_pass ? std::make_unique<MultiTokenPredictor>(plan_, speculation) : nullptr;
  return {std::move(backend), std::move(engine), make_drafters(speculation, std::move(draft), std::move(predictor)),
          make_encoder()};
}

std::string name_of_model_at(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::path whole = absolute(path, ignored).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename().string();
}

bool is_name_of_model(std::string_view given, std::string_view name) {
  const auto bare = [](std::string_view text) {
    return text.ends_with(".gguf") ? text.substr(0, text.size() - 5) : text;
  };
  return bare(given) == bare(name);
}

std::string_view instruction_set() { return chosen_kernels().name; }

}  // namespace samovar
