#include "agent/processes/scratch_folder.hpp"

#include <cstdlib>
#include <filesystem>

#include "agent/processes/inheritance.hpp"
#include "base/environment.hpp"
#include "base/fd.hpp"

namespace platoon::agent {

namespace fs = std::filesystem;

const std::string& ScratchFolder::prefix() {
  const std::string& id = inheritance().scratch_id;
  static const std::string prefix =
      "/dev/shm/platoon-scratch-" + (id.empty() ? random_id(8) : id) + "-";
  return prefix;
}

void ScratchFolder::remove_all() {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(fs::path(prefix()).parent_path(), ignored)) {
    if (entry.path().native().starts_with(prefix())) fs::remove_all(entry.path(), ignored);
  }
}

ScratchFolder::ScratchFolder() : path_(prefix() + "XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) throw_errno("cannot make a folder in /dev/shm");
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace platoon::agent
