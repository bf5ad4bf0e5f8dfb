#include "agent/files/platform.hpp"

#include <unistd.h>

#include <filesystem>

#include "base/elf_file.hpp"
#include "base/environment.hpp"
#include "base/fd.hpp"
#include "base/problem.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

constexpr std::size_t kMaxLibcBytes = std::size_t{64} << 20;

// The agent is static, so its own C library says nothing of the host's. 0 if it is unknown.
int glibc_minor_beside(const std::filesystem::path& loader) {
  constexpr std::string_view kLead = "release version 2.";
  const std::string libc = read_file_or_empty(
      std::filesystem::canonical(loader).replace_filename("libc.so.6"), kMaxLibcBytes);
  const std::size_t at = libc.find(kLead);
  if (at == std::string::npos) return 0;
  const std::string rest = libc.substr(at + kLead.size(), 8);
  return parse_number<int>(rest.substr(0, rest.find_first_not_of("0123456789"))).value_or(0);
}

[[noreturn]] void refuse_platform(const std::string& why) {
  throw ProblemError(Problem::Code::no_program, "it cannot run the environment: " + why,
                     "make the environment on such a host and launch from there, or use "
                     "--container");
}

}  // namespace

void check_platform(const link::Platform& platform) {
  if (this_machine() != platform.processor) {
    refuse_platform("that is for " + platform.processor + ", and its processor is " +
                    this_machine());
  }
  if (platform.loader.empty()) return;
  if (::access(platform.loader.c_str(), X_OK) != 0) {
    refuse_platform("its C library is of another kind, with no " + platform.loader);
  }
  const int minor = glibc_minor_beside(platform.loader);
  if (minor != 0 && minor < platform.glibc_minor) {
    refuse_platform(platform.glibc_user + " needs glibc 2." + std::to_string(platform.glibc_minor) +
                    ", and it has 2." + std::to_string(minor));
  }
}

std::string link_libraries(const link::Platform& platform, const std::string& root) {
  const SystemLibraries system;
  std::vector<link::ShippedLibrary> needed = platform.libraries;
  std::erase_if(needed, [&](const link::ShippedLibrary& library) {
    return library.is_of_system && !system.find(library.name, platform.machine).empty();
  });
  if (needed.empty()) return "";
  link::ContentHash names;
  for (const link::ShippedLibrary& library : needed) names.add(library.name + "/");
  const std::string folder = root + "-libraries-" + names.hex().substr(0, 8);
  link::create_entry(folder, {.kind = link::FileEntry::Kind::folder}, nullptr);
  for (const link::ShippedLibrary& library : needed) {
    const std::string path = folder + "/" + library.name;
    if (::symlink((root + library.path).c_str(), path.c_str()) != 0 && errno != EEXIST)
      throw_errno("cannot write " + path);
  }
  return folder;
}

}  // namespace platoon::agent
