// A setting that nothing has read may change what the model computes, so it is refused. These are the exceptions.
#pragma once

#include <string_view>

#include "formats/settings.h"

namespace samovar {

// `key` is without the architecture in front.
bool is_harmless_in_gguf(std::string_view architecture, std::string_view key, const Settings::Value& value);

// For the text model's RoPE and quantization keys, with all of RoPE's groups as rope_parameters.
bool is_harmless_in_config(std::string_view architecture, std::string_view key, const Settings::Value& value);

// Numbers are compared as GGUF's floats, with false as 0. A list has the value if each of its elements does.
bool has_value(const Settings::Value& stated, const Settings::Value& wanted);

}  // namespace samovar
