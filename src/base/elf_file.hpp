#pragma once

// What a 64-bit program or library needs in order to be loaded, and the libraries that this host's
// loader knows.

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace platoon {

struct ElfNeeds {
  std::uint16_t machine = 0;  // 0: it is no such file, and all below is empty
  std::string loader;
  std::vector<std::string> libraries;
  std::vector<std::string> search_folders;  // from RPATH and then RUNPATH, with $ORIGIN as it is
  int glibc_minor = 0;                      // 28 if it needs glibc 2.28
  static auto fields(auto& self) {
    return std::tie(self.machine, self.loader, self.libraries, self.search_folders,
                    self.glibc_minor);
  }
};

ElfNeeds needs_of_elf(const std::string& path);

class SystemLibraries {
 public:
  SystemLibraries();

  // Empty if the host has none of that name for that processor.
  std::string find(const std::string& name, std::uint16_t machine) const;

 private:
  std::multimap<std::string, std::string> paths_;  // by name
};

}  // namespace platoon
