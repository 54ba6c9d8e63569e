#include "backends/vulkan/pipeline_cache.h"

#include "base/log.h"
#include "base/private_files.h"
#include "base/sha256.h"

namespace samovar::gpu::vulkan {
namespace {

constexpr auto kCompute = vk::ShaderStageFlagBits::eCompute;
constexpr size_t kChecksumBytes = 64;
constexpr size_t kMaxCacheBytes = 256 * kMiB;  // a larger file fails its checksum, so the cache starts again

vk::raii::DescriptorSetLayout make_set_layout(const vk::raii::Device& device) {
  std::vector<vk::DescriptorSetLayoutBinding> bindings;
  for (uint32_t i = 0; i < kMaxBindings; ++i) bindings.emplace_back(i, vk::DescriptorType::eStorageBuffer, 1, kCompute);
  return device.createDescriptorSetLayout({{}, bindings});
}

vk::raii::PipelineLayout make_pipeline_layout(const vk::raii::Device& device, vk::DescriptorSetLayout set) {
  const vk::PushConstantRange arguments(kCompute, 0, kMaxArgumentBytes);
  return device.createPipelineLayout({{}, set, arguments});
}

}  // namespace

vk::raii::Pipeline compile_pipeline(const vk::raii::Device& device, const vk::raii::PipelineCache* cache,
                                    vk::PipelineLayout layout, const Pipeline& wanted, bool sets_subgroup_size,
                                    vk::PipelineCreateFlags more_flags) {
  ensure(!spirv_of(wanted.name).empty(), "a kernel has a shader");
  std::vector<vk::SpecializationMapEntry> entries;
  for (uint32_t i = 0; i < wanted.constants.size(); ++i) entries.emplace_back(i, i * sizeof(uint), sizeof(uint));
  const vk::SpecializationInfo constants(narrow(entries.size()), entries.data(), entries.size() * sizeof(uint),
                                         wanted.constants.data());
  const std::vector<uint32_t> code = with_exact_fma(without_dead_calls(spirv_of(wanted.name), wanted.constants));
  const vk::raii::ShaderModule shader = device.createShaderModule({{}, code});
  vk::PipelineShaderStageCreateInfo stage({}, kCompute, *shader, "main", &constants);
  const vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup(narrow(wanted.subgroup_size));
  if (wanted.subgroup_size > 0 && sets_subgroup_size) {
    stage.flags = vk::PipelineShaderStageCreateFlagBits::eRequireFullSubgroups;
    stage.pNext = &subgroup;
  }
  return device.createComputePipeline(cache, {vk::PipelineCreateFlagBits::eDispatchBase | more_flags, stage, layout});
}

PipelineCache::PipelineCache(const vk::raii::Device& device, const DeviceInfo& info, bool sets_subgroup_size)
    : device_(device),
      info_(info),
      sets_subgroup_size_(sets_subgroup_size),
      set_layout_(make_set_layout(device)),
      pipeline_layout_(make_pipeline_layout(device, *set_layout_)) {
  const std::string data = read_file();
  saved_bytes_ = data.size();
  cache_ = device.createPipelineCache(vk::PipelineCacheCreateInfo({}, data.size(), data.data()));
}

// A kind of GPU has one file, which a new driver or new shaders replace.
std::filesystem::path PipelineCache::path() const {
  return user_cache_folder() / "gpu" / (sha256_of(info_.model).substr(0, 16) + ".pipelines");
}

// Some drivers crash on data that is damaged or is another version's, so they get only what has this checksum.
std::string PipelineCache::checksum_of(std::string_view data) const {
  return sha256_of(info_.identity + shaders_hash() + sha256_of(data));
}

// The file is a checksum, followed by the driver's data. Returns the data, or nothing.
std::string PipelineCache::read_file() const {
  try {
    std::string file = read_file_start(path(), kMaxCacheBytes).value_or("");
    const std::string checksum = file.substr(0, kChecksumBytes);
    file.erase(0, kChecksumBytes);
    if (checksum == checksum_of(file)) return file;
  } catch (const Error& error) {
    log_debug("{}", error.what());
  }
  return {};
}

void PipelineCache::save() {
  const std::lock_guard lock(mutex_);
  const std::vector<uint8_t> bytes = cache_.getData();
  if (std::exchange(saved_bytes_, bytes.size()) == bytes.size()) return;
  const std::string data(bytes.begin(), bytes.end());
  try {
    make_private_folders(path().parent_path());
    write_private_file(path(), checksum_of(data) + data);
  } catch (const Error& error) {
    log_debug("{}", error.what());
  }
}

vk::Pipeline PipelineCache::get(const Pipeline& wanted) {
  std::unique_lock lock(mutex_);
  if (const auto known = pipelines_.find(wanted); known != pipelines_.end()) return *known->second;
  lock.unlock();  // so that several threads can compile
  vk::raii::Pipeline made = compile_pipeline(device_, &cache_, *pipeline_layout_, wanted, sets_subgroup_size_);
  lock.lock();
  return *pipelines_.try_emplace(wanted, std::move(made)).first->second;
}

}  // namespace samovar::gpu::vulkan
