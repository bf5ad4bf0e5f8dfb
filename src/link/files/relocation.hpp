#pragma once

// Rewrites the absolute paths in an environment's files, for its new place below a root.

#include <string>
#include <string_view>

#include "link/files/protocol.hpp"

namespace platoon::link {

// In text, each of the folders is replaced wherever a path begins with it. A binary file must keep
// its length, so there it is replaced only in the strings that conda has padded for that purpose.
std::string relocated(const std::string& path, std::string_view content,
                      const Relocation& relocation, const std::string& root);

// Whether `relocated` may change a file with this path, whatever folders it names.
inline bool is_venv_configuration(const std::string& path) { return path.ends_with("/pyvenv.cfg"); }

// Python checks such a file against its source, and corrects the paths in it, as it loads it.
inline bool is_python_cache(const std::string& path) {
  return (path + "/").find("/__pycache__/") != std::string::npos;
}

}  // namespace platoon::link
