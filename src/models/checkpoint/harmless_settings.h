// A setting that nothing has read may change what the model computes, so the model is refused. This is the allowlist of
// settings that are known to change nothing.
#pragma once

#include <optional>
#include <string_view>

#include "formats/settings.h"

namespace samovar {

// `key` is without the "ARCHITECTURE." prefix.
bool is_harmless_in_gguf(std::string_view architecture, std::string_view key, const Settings::Value& value);

// For config.json's RoPE and quantization keys. `key` is spelled as in ModelSettings::config(), where all RoPE keys are
// under rope_parameters.
bool is_harmless_in_config(std::string_view architecture, std::string_view key, const Settings::Value& value);

// A number or a flag as a list of one, and a list as it is. Empty for text.
std::optional<Settings::Reals> as_numbers(const Settings::Value& value);

// Whether `stated` equals `wanted`. Numbers are compared at float precision, with false as 0. A list matches if every
// element does.
bool has_value(const Settings::Value& stated, const Settings::Value& wanted);

}  // namespace samovar
