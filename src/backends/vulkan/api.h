// Includes Vulkan's C++ bindings, set up to find the loader at run time, so that the program does not link to it.
#pragma once

#define VK_NO_PROTOTYPES
#define VULKAN_HPP_NO_SPACESHIP_OPERATOR
#define VULKAN_HPP_NO_SETTERS
#define VULKAN_HPP_NO_SMART_HANDLE
#include <vulkan/vulkan_raii.hpp>
