// The machine's Vulkan devices, as far as planning needs to know them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace samovar {

// A cooperative matrix: a subgroup multiplies `m` by `k` numbers with `k` by `n` on the device's matrix units.
struct TileShape {
  size_t subgroup_size = 0;
  size_t m = 0;
  size_t n = 0;
  size_t k = 0;
};

struct DeviceInfo {
  enum class Kind { discrete, integrated, software };  // the better ones first

  size_t index = 0;
  std::string model;
  std::string identity;  // of all that decides its arithmetic: the chip and the driver
  Kind kind = Kind::software;
  uint64_t memory = 0;
  uint64_t free_memory = 0;
  std::optional<std::string> lack;  // for which it cannot be used at all

  size_t largest_binding = 0;
  size_t largest_allocation = 0;
  size_t shared_bytes = 0;  // of a workgroup
  bool has_packed_dot = false;
  std::optional<TileShape> integer_tile;  // of 8-bit operands
  std::optional<TileShape> float_tile;    // of 16-bit operands

  std::string name() const { return "Vulkan" + std::to_string(index); }
  bool uses_host_memory() const { return kind != Kind::discrete; }
};

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::string why_none;  // a clause
};

// Asks the drivers, which can take a few tenths of a second.
DeviceList list_devices();

}  // namespace samovar
