// Vulkan, through the C++ bindings that come with its headers. The loader is looked for at run time.
#pragma once

#define VK_NO_PROTOTYPES
#define VULKAN_HPP_NO_SPACESHIP_OPERATOR
#define VULKAN_HPP_NO_SETTERS
#define VULKAN_HPP_NO_SMART_HANDLE
#include <vulkan/vulkan_raii.hpp>
