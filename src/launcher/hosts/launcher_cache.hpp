#pragma once

// Small files in the user's cache folder on the launcher's host, in which one launch leaves what it
// has learnt for the next. Any of them may be missing or damaged, and no failure is reported.

#include <string>
#include <string_view>

#include "base/environment.hpp"

namespace platoon::launcher {

// ~/.cache/platoon/`kind`; empty if the user has no home.
std::string cache_folder(const Environment& environment, std::string_view kind);

// The file for `key` in ~/.cache/platoon/`kind`; empty if the user has no home.
std::string cache_file(const Environment& environment, std::string_view kind,
                       const std::string& key);

// Replaces the file in one step, since other launches may be reading it.
void save_cache_file(const std::string& path, std::string_view bytes);

}  // namespace platoon::launcher
