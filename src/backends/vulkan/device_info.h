// What the rest of the program knows about the machine's Vulkan devices. This header needs none of Vulkan's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace samovar {

// The shape of a cooperative matrix product: a subgroup multiplies m x k by k x n on the device's tensor cores.
struct CoopmatShape {
  size_t subgroup_size = 0;
  size_t m = 0;
  size_t n = 0;
  size_t k = 0;
};

struct DeviceInfo {
  enum class Kind { discrete, integrated, software };  // in order of preference

  size_t index = 0;
  std::string model;
  std::string identity;  // names the chip, the driver and all else that decides the device's arithmetic
  Kind kind = Kind::software;
  uint64_t memory = 0;
  uint64_t free_memory = 0;
  std::optional<std::string> lack;  // a required feature that is missing, which makes the device unusable

  size_t largest_binding = 0;
  size_t largest_allocation = 0;
  size_t shared_bytes = 0;                      // shared memory of a workgroup
  bool has_packed_dot = false;                  // int8 dot products (DP4A)
  std::optional<CoopmatShape> integer_coopmat;  // with int8 operands
  std::optional<CoopmatShape> float_coopmat;    // with f16 operands

  std::string name() const { return "Vulkan" + std::to_string(index); }
  bool uses_host_memory() const { return kind != Kind::discrete; }
};

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::string why_none;  // if there are no devices: a clause that says why
};

// Queries the drivers, which can take a few tenths of a second.
DeviceList list_devices();

}  // namespace samovar
