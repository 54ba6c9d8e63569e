// Compiles a device's pipelines, each one once. The driver's cache of them is kept in ~/.cache/samovar/gpu, since
// compiling a model's pipelines can take longer than loading its weights. Any thread may call this.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>

#include "backends/vulkan/api.h"
#include "backends/vulkan/interface.h"

namespace samovar::gpu::vulkan {

// Compiles one pipeline, with the flags that every pipeline needs and with `more_flags`.
vk::raii::Pipeline compile_pipeline(const vk::raii::Device& device, const vk::raii::PipelineCache* cache,
                                    vk::PipelineLayout layout, const Pipeline& wanted, bool sets_subgroup_size,
                                    vk::PipelineCreateFlags more_flags = {});

class PipelineCache {
 public:
  PipelineCache(const vk::raii::Device& device, const DeviceInfo& info, bool sets_subgroup_size);

  // Every shader has kMaxBindings storage buffers in one set, and its arguments as push constants.
  vk::DescriptorSetLayout set_layout() const { return *set_layout_; }
  vk::PipelineLayout pipeline_layout() const { return *pipeline_layout_; }

  vk::Pipeline get(const Pipeline& wanted);
  // Writes the file if the driver's cache has grown. If that fails, the next process merely compiles again.
  void save();

 private:
  std::filesystem::path path() const;
  std::string checksum_of(std::string_view data) const;
  std::string read_file() const;

  const vk::raii::Device& device_;
  const DeviceInfo info_;
  const bool sets_subgroup_size_;
  vk::raii::DescriptorSetLayout set_layout_;
  vk::raii::PipelineLayout pipeline_layout_;
  vk::raii::PipelineCache cache_ = nullptr;

  std::mutex mutex_;
  size_t saved_bytes_ = 0;
  std::map<Pipeline, vk::raii::Pipeline> pipelines_;
};

}  // namespace samovar::gpu::vulkan
