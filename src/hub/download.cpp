#include "hub/download.h"

#include <algorithm>
#include <iterator>

#include "base/log.h"
#include "base/mapped_file.h"
#include "base/progress.h"
#include "base/sha256.h"
#include "base/sizes.h"
#include "formats/checkpoint.h"
#include "hub/cache.h"
#include "hub/external_models.h"
#include "hub/remote.h"
#include "hub/side_file_check.h"
#include "hub/variants.h"

namespace samovar::hub {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kFirstHeadBytes = 64 * kKiB;
constexpr uint64_t kHeadGrowth = 4;
constexpr uint64_t kMaxHeadBytes = 512 * kMiB;  // in total over all files, including the small JSON files

Hasher hasher_for(const ListedFile& file) {
  return is_sha256(file.checksum) ? Hasher::sha256() : Hasher::git_blob_sha1(file.size);
}

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void hash_file(Hasher& hasher, const fs::path& path, const std::string& label) {
  const MappedFile file(path);
  Progress progress("Verifying " + label, file.bytes().size(), Progress::Unit::bytes);
  hasher.add_file(file, progress);
}

void discard(const fs::path& path) {
  std::error_code error;
  fs::remove(path, error);
  if (error) fail_to_write(path, error.value());
}

class Download {
 public:
  Download(const ModelName& name, Verification verification)
      : name_(name), verification_(verification), cache_(name.repository), remote_(name) {}

  fs::path run(const ModelCheck& check) {
    const Variant variant = choose_variant(variants_in(remote_.listing()), name_);
    if (exact_matches({variant}, name_.quant).empty()) {
      const std::string_view wanted = asks_for_default(name_.quant) ? kDefaultQuant : name_.quant;
      log_info("{} has no {}; using {}.", name_.repository, wanted, variant.entry);
    }
    for (const std::string& path : variant.side_files) add_file(path);
    const std::vector<std::string> weights = variant.entry == kSafetensorsIndex
                                                 ? safetensors_shard_names(read_settings(variant.entry))
                                                 : gguf_shard_names(variant.entry);
    for (const std::string& path : weights) add_file(path);

    if (const std::optional<ExternalModel> copy = find_external_copy(variant, weights)) {
      check(Checkpoint::open(copy->path));
      return use_external_model(*copy);
    }
    if (variant.is_gguf()) {
      check(read_headers(weights, Checkpoint::from_gguf));
    } else {
      check_folder(variant, weights, check);
    }
    const FileLock lock = store_files(variant.side_files, weights);
    if (name_.revision != remote_.commit()) cache_.set_reference(name_.revision, remote_.commit());
    const fs::path snapshot = cache_.snapshot_folder(remote_.commit());
    return variant.is_gguf() ? snapshot / variant.entry : snapshot;
  }

  // This and the next leave the branch's ref to the model's own download.
  std::optional<fs::path> run_for_prediction_file() {
    const std::optional<Variant> variant = prediction_file_in(remote_.listing(), name_.quant);
    return variant ? std::optional(store_companion(*variant)) : std::nullopt;
  }

  void run_for_vision_files() {
    const Variant model = choose_variant(variants_in(remote_.listing()), name_);
    if (const std::optional<Variant> projector = projector_in(remote_.listing(), model)) store_companion(*projector);
    std::vector<std::string> settings;
    std::ranges::copy_if(model.side_files, std::back_inserter(settings), is_processor_settings);
    if (settings.empty()) return;
    for (const std::string& path : settings) add_file(path);
    name_.quant = settings.front();  // for messages
    store_files(settings, {});
  }

 private:
  struct File {
    std::string path;
    ListedFile listed;
    fs::path cached;   // an intact copy in the cache; empty if there is none
    std::string head;  // the file's first bytes, as many as the model check has needed
  };

  fs::path store_companion(const Variant& variant) {
    const std::vector<std::string> weights = gguf_shard_names(variant.entry);
    for (const std::string& path : weights) add_file(path);
    read_headers(weights, Checkpoint::from_gguf);
    name_.quant = variant.entry;  // for messages
    store_files({}, weights);
    return cache_.snapshot_folder(remote_.commit()) / variant.entry;
  }

  void add_file(const std::string& path) {
    if (files_.contains(path)) return;
    File& file = files_[path] = {path, remote_.describe(path)};
    const fs::path snapshot_path = cache_.snapshot_folder(remote_.commit()) / path;
    const fs::path copy = size_on_disk(cache_.blob(file.listed)) ? cache_.blob(file.listed) : snapshot_path;
    if (!size_on_disk(copy)) return;
    if (is_intact(file, copy)) {
      file.cached = copy;
      return;
    }
    log_warning("The cached {} is damaged; downloading it again.", path);
    discard(snapshot_path);
    discard(copy);
  }

  bool is_intact(const File& file, const fs::path& copy) const {
    if (size_on_disk(copy) != file.listed.size) return false;
    if (verification_ == Verification::size) return true;
    Hasher hasher = hasher_for(file.listed);
    hash_file(hasher, copy, file.path);
    return hasher.hex_digest() == file.listed.checksum;
  }

  // Finds the same files among other programs' downloads, unless the cache already has all of them.
  std::optional<ExternalModel> find_external_copy(const Variant& variant,
                                                  const std::vector<std::string>& weights) const {
    if (missing_bytes() == 0) return std::nullopt;
    for (const ExternalModel& model : external_models_of(name_)) {
      if (model.variant.entry != variant.entry) continue;
      const auto is_same = [&](const std::string& path, const fs::path& copy) {
        return is_intact(files_.at(path), copy);
      };
      if (std::ranges::equal(weights, gguf_shard_names(model.path), is_same)) return model;
    }
    return std::nullopt;
  }

  void extend_head(File& file, uint64_t size) {
    const uint64_t begin = file.head.size();
    const uint64_t end = std::min(size, file.listed.size);
    head_bytes_ += end - begin;
    if (head_bytes_ > kMaxHeadBytes) {
      fail("The settings and headers of {} exceed {} at {}. The model is damaged; choose another.", name_.text(),
           format_bytes(kMaxHeadBytes), file.path);
    }
    if (file.cached.empty()) {
      remote_.read(file.path, begin, end, [&](std::string_view piece) { file.head += piece; });
    } else {
      const MappedFile mapped(file.cached);
      file.head = as_text(mapped.bytes()).substr(0, end);
    }
  }

  std::string_view read_whole(const std::string& path) {
    File& file = files_.at(path);
    extend_head(file, file.listed.size);
    return file.head;
  }

  Settings read_settings(const std::string& path) {
    return Settings::from_json(name_.repository + '/' + path, read_whole(path));
  }

  void check_folder(const Variant& variant, const std::vector<std::string>& weights, const ModelCheck& check) {
    if (!remote_.listing().contains("tokenizer.json")) {
      fail("{} has no tokenizer.json. Use a GGUF version of the model.", name_.repository);
    }
    const Settings config = read_settings("config.json");
    Checkpoint headers = read_headers(
        weights, [&](std::span<const FileHead> heads) { return Checkpoint::from_safetensors(config, heads); });
    SideFiles side_files;
    for (const std::string& path : variant.side_files) side_files[path] = read_whole(path);
    check_with_side_files(std::move(headers), side_files, name_.repository, check);
  }

  Checkpoint read_headers(const std::vector<std::string>& weights,
                          const std::function<Checkpoint(std::span<const FileHead>)>& parse) {
    for (const std::string& path : weights) {
      File& file = files_.at(path);
      if (file.head.empty()) extend_head(file, kFirstHeadBytes);
    }
    while (true) {
      std::vector<FileHead> heads;
      for (const std::string& path : weights) {
        const File& file = files_.at(path);
        heads.push_back({path, std::as_bytes(std::span(file.head)), file.listed.size});
      }
      try {
        return parse(heads);
      } catch (const HeaderIncomplete& request) {
        File& file = files_.at(request.file_name());
        if (file.head.size() == file.listed.size) throw;
        extend_head(file, file.head.size() * kHeadGrowth);
      }
    }
  }

  uint64_t missing_bytes() const {
    uint64_t bytes = 0;
    for (const auto& [path, file] : files_) {
      const uint64_t partial = size_on_disk(cache_.partial_blob(file.listed)).value_or(0);
      if (file.cached.empty()) bytes += file.listed.size - std::min(partial, file.listed.size);
    }
    return bytes;
  }

  // The weights are stored last: without a stored listing, their presence is the only sign that a model is complete.
  // Returns the lock that keeps the repository from being removed.
  FileLock store_files(const std::vector<std::string>& side_files, const std::vector<std::string>& weights) {
    const uint64_t missing = missing_bytes();
    check_disk_space(cache_.folder(), missing, name_.text());
    FileLock lock = cache_.lock_repository(FileLock::Kind::shared);
    if (missing > 0) log_info("Downloading {} ({}).", name_.text(), format_bytes(missing));
    cache_.begin_snapshot(name_.revision, remote_.commit(), remote_.listing());
    for (const std::string& path : side_files) store(files_.at(path));
    for (const std::string& path : weights) store(files_.at(path));
    return lock;
  }

  void store(const File& file) {
    const FileLock lock = cache_.lock_blob(file.listed, file.path);
    // Another process may have downloaded or removed the file since add_file() looked for it.
    if (size_on_disk(cache_.blob(file.listed)) != file.listed.size) {
      if (size_on_disk(cache_.snapshot_folder(remote_.commit()) / file.path) == file.listed.size) return;
      fetch(file);
    }
    cache_.link(remote_.commit(), file.path, file.listed);
  }

  void fetch(const File& file) {
    const bool resumes = size_on_disk(cache_.partial_blob(file.listed)).value_or(0) > 0;
    if (try_to_fetch(file)) return;
    if (resumes) {
      log_warning("The part of {} from an earlier download was damaged; starting again.", file.path);
      if (try_to_fetch(file)) return;
    }
    fail(
        "{} from {} does not match its {} and was discarded. Try again; if it recurs, check HF_ENDPOINT and the proxy.",
        file.path, name_.repository, is_sha256(file.listed.checksum) ? "SHA-256 checksum" : "SHA-1 checksum");
  }

  // Downloads the file, resuming any partial download. If the checksum is wrong, deletes it and returns false.
  bool try_to_fetch(const File& file) {
    const fs::path partial_path = cache_.partial_blob(file.listed);
    AtomicFile partial(open_for_writing(partial_path), AtomicFile::IfUnfinished::keep);
    Hasher hasher = hasher_for(file.listed);
    if (partial.position() > 0) hash_file(hasher, partial_path, file.path);

    Progress progress(fs::path(file.path).filename().string(), file.listed.size, Progress::Unit::bytes);
    progress.update(partial.position());
    const auto take = [&](std::string_view piece) {
      partial.write(piece);
      hasher.add(piece);
      progress.update(partial.position());
    };
    if (partial.position() < file.head.size()) take(std::string_view(file.head).substr(partial.position()));
    remote_.read(file.path, partial.position(), file.listed.size, take);

    if (hasher.hex_digest() != file.listed.checksum) {
      discard(partial_path);
      return false;
    }
    partial.commit(cache_.blob(file.listed), {.is_durable = true});
    return true;
  }

  ModelName name_;
  Verification verification_;
  RepositoryCache cache_;
  Remote remote_;
  std::map<std::string, File> files_;
  uint64_t head_bytes_ = 0;
};

}  // namespace

fs::path download(const ModelName& name, const ModelCheck& check, Verification verification) {
  return Download(name, verification).run(check);
}

std::optional<fs::path> download_prediction_file(const ModelName& name) {
  return Download(name, Verification::size).run_for_prediction_file();
}

void download_vision_files(const ModelName& name, Verification verification) {
  Download(name, verification).run_for_vision_files();
}

}  // namespace samovar::hub
