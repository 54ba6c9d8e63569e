// Models from the Hugging Face hub, kept in the cache that the huggingface_hub package uses.
// A name is "owner/repository[@revision][:quant]", or an address on the hub. GGUF files that llama.cpp or LM Studio
// has downloaded are used where they lie. A file appears under its final name only once it is whole
// and matches the hub's checksum, and several processes may work on one cache at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace samovar {

class Checkpoint;

// Sees a checkpoint made from headers and small files, before any weights are downloaded. Throws to refuse the model.
using ModelCheck = std::function<void(Checkpoint)>;

// The name in the form "owner/repository[@revision][:quant]". Throws if it is none.
std::string plain_model_name(std::string_view name);

// Returns what Checkpoint::open takes. A complete cached copy is used with no network access and without `check`.
std::filesystem::path find_or_download_model(std::string_view name, const ModelCheck& check);

// That copy, if there is one.
std::optional<std::filesystem::path> find_cached_model(std::string_view name);

// Asks the hub for the newest revision, verifies what is cached, and fetches what is missing or damaged.
std::filesystem::path pull_model(std::string_view name, const ModelCheck& check);

struct CachedModel {
  enum class State { ready, incomplete, refused };

  std::string name;            // as find_or_download_model and remove_model take it
  uint64_t size = 0;           // of what is on disk
  std::filesystem::path path;  // as Checkpoint::open takes it, once it is complete
  State state = State::incomplete;
};

// The downloaded models, sorted by name. Other programs share the cache, so `check` may refuse many of them.
std::vector<CachedModel> cached_models(const ModelCheck& check);

// The same for any folder that is laid out as the cache is.
std::vector<CachedModel> cached_models_in(const std::filesystem::path& folder, const ModelCheck& check);

// Removes a repository from the cache, or only one revision or quant of it. Returns the bytes freed.
uint64_t remove_model(std::string_view name);

}  // namespace samovar
