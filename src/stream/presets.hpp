#pragma once

#include <string_view>

namespace headrace::detail {

/// Whether `load_layout()` takes this for a preset, and so reads no file.
bool names_preset(std::string_view preset_or_path);

}  // namespace headrace::detail
