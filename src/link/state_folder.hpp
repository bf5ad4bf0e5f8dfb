#pragma once

// Where Platoon keeps what it stores for a user, on the launcher's host and on any other.

#include <filesystem>

#include "base/environment.hpp"

namespace platoon::link {

// ~/.local/state/platoon/`name`; empty if the user has no home.
inline std::filesystem::path state_folder(const Environment& environment, const char* name) {
  const std::filesystem::path state = value_of(environment, "XDG_STATE_HOME");
  if (state.is_absolute()) return state / "platoon" / name;
  const std::filesystem::path home = value_of(environment, "HOME");
  return home.is_absolute() ? home / ".local/state/platoon" / name : "";
}

}  // namespace platoon::link
