// Downloads models from the Hugging Face hub, into the cache that the huggingface_hub package uses.
//
// A name is "owner/repository[@revision][:quant]", or a URL on the hub. GGUF files that llama.cpp or LM Studio has
// downloaded are used in place. A file gets its final name only once it is complete and matches the hub's checksum, and
// several processes may use one cache at once.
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

// Called before any weights are downloaded, with a checkpoint made from headers and small files. Throws to refuse the
// model.
using ModelCheck = std::function<void(Checkpoint)>;

// Normalizes a name or URL to "owner/repository[@revision][:quant]". Throws if it is not a valid name.
std::string plain_model_name(std::string_view name);

// Returns a path for Checkpoint::open. A complete cached copy is used with no network access and without `check`.
std::filesystem::path find_or_download_model(std::string_view name, const ModelCheck& check);

// The file with a multi-token prediction block (mtp-*.gguf) that the repository has for this model, if any. The network
// is used only if the cache cannot tell, or lacks the file. If the hub is then unreachable, a warning says so.
std::optional<std::filesystem::path> find_or_download_prediction_file(std::string_view name);

// The path of a complete local copy, if there is one. Never uses the network.
std::optional<std::filesystem::path> find_cached_model(std::string_view name);

// Asks the hub for the newest revision, verifies what is cached, and fetches what is missing or damaged.
std::filesystem::path pull_model(std::string_view name, const ModelCheck& check);

struct CachedModel {
  enum class State { ready, incomplete, refused };

  std::string name;            // as find_or_download_model and remove_model take it
  uint64_t size = 0;           // bytes on disk
  std::filesystem::path path;  // as Checkpoint::open takes it, once it is complete
  State state = State::incomplete;
};

// The downloaded models, sorted by name. Other programs share the cache, so `check` may refuse many of them.
std::vector<CachedModel> cached_models(const ModelCheck& check);

// Like cached_models(), for any folder that has the Hugging Face cache's layout.
std::vector<CachedModel> cached_models_in(const std::filesystem::path& folder, const ModelCheck& check);

// Removes a repository from the cache, or only one revision or quant of it. Returns the bytes freed.
uint64_t remove_model(std::string_view name);

}  // namespace samovar
