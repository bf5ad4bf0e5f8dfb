#include "launcher/installation.hpp"

#include <filesystem>

#include "base/environment.hpp"

namespace platoon::launcher {

std::string version() { return PLATOON_VERSION; }

std::string own_path() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::string helper_path(const std::string& name) {
  const std::filesystem::path bin = std::filesystem::path(own_path()).parent_path();
  return (bin / PLATOON_HELPERS_FROM_BIN / name).lexically_normal();
}

std::string helper_path(const std::string& name, const std::string& machine) {
  if (machine == kBuiltMachine) return helper_path(name);
  // A host has given the name, and must not choose another folder with it.
  std::string folder = machine;
  std::erase_if(folder, [](char c) { return c == '/' || c == '.'; });
  return helper_path("for-" + folder + "/" + name);
}

}  // namespace platoon::launcher
