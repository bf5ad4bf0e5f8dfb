#include "agent/mpi/detection.hpp"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "base/elf_file.hpp"
#include "base/fd.hpp"
#include "base/library_settings.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxTextBytes = std::size_t{4} << 20;
// A wrapper names its program early, and a long list of data files would slow the start.
constexpr std::size_t kMaxArguments = 32;

std::string text_of(const std::string& path) { return read_file_or_empty(path, kMaxTextBytes); }

// Empty for a library that is no MPI's. Fortran programs may need only their bindings.
std::string framework_of_library(std::string_view name) {
  constexpr std::pair<std::string_view, const char*> kByPrefix[] = {
      {"libmpich", "mpich"},       {"libmpi.so.12", "mpich"},   {"libmpifort.so", "mpich"},
      {"libmpi.so.40", "openmpi"}, {"libmpi_mpifh", "openmpi"}, {"libmpi_usempi", "openmpi"},
      {"libmpi_abi.so", "mpi"},    {"libmpi.so", "mpi"}};
  for (const auto& [prefix, framework] : kByPrefix) {
    if (name.starts_with(prefix)) return framework;
  }
  return "";
}

// Only imports at the top level count: an indented one may be optional, or never reached.
bool imports(std::string_view code, const std::string& package) {
  if (code.starts_with("\xEF\xBB\xBF")) code.remove_prefix(3);
  return std::ranges::any_of(split(code, '\n'), [&](const std::string& line) {
    for (const std::string& start : {"import " + package, "from " + package}) {
      if (!line.starts_with(start)) continue;
      return line.size() == start.size() ||
             std::string_view(" .,;\r").find(line[start.size()]) != std::string_view::npos;
    }
    return false;
  });
}

link::MpiUse use_in_python(std::string_view code, const std::string& name) {
  if (imports(code, "horovod")) return {"horovod", name + " imports horovod"};
  if (imports(code, "mpi4py")) return {"mpi", name + " imports mpi4py"};
  return {};
}

link::MpiUse use_in_file(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return {};
  const std::string name = path.filename();
  if (name.ends_with(".py")) return use_in_python(text_of(path), name);
  for (const std::string& library : needs_of_elf(path).libraries) {
    std::string framework = framework_of_library(library);
    if (framework.empty()) continue;
    return {std::move(framework), join({name, "is linked against", library}, " ")};
  }
  return {};
}

link::MpiUse use_in_argument(const SpawnRequest& worker, std::size_t index) {
  const std::string& word = worker.arguments[index];
  const std::string& before = worker.arguments[index - 1];
  if (before == "-m") return use_in_python("import " + word, "the command");
  if (before == "-c") return use_in_python(word, "the command");
  return use_in_file(fs::path(worker.folder) / word);
}

}  // namespace

link::MpiUse mpi_used_by(const SpawnRequest& worker) {
  link::MpiUse use = use_in_file(worker.path);
  const std::size_t count = std::min(worker.arguments.size(), kMaxArguments);
  for (std::size_t index = 1; index < count && use.framework.empty(); ++index) {
    use = use_in_argument(worker, index);
  }
  return use;
}

Environment file_settings_of(const SpawnRequest& worker) {
  LibraryUser user{worker.environment, worker.folder, worker.path};
  constexpr std::string_view kOrigin = "$ORIGIN";
  for (std::string& folder : needs_of_elf(worker.path).search_folders) {
    if (folder.starts_with(kOrigin)) {
      folder.replace(0, kOrigin.size(), fs::path(worker.path).parent_path());
    }
    user.library_folders.push_back(std::move(folder));
  }
  return read_library_files(user);
}

link::MpiUse mpi_loaded_by(pid_t pid) {
  const std::set<std::string> files = files_mapped_by(pid, "/");
  const auto has = [&](const char* part) {
    return std::ranges::any_of(
        files, [part](const std::string& path) { return path.find(part) != std::string::npos; });
  };
  // Some builds of PyTorch load an MPI whether or not it is used.
  if (has("/libtorch") && !has("/mpi4py/") && !has("/horovod/")) return {};
  for (const std::string& path : files) {
    const std::string library = fs::path(path).filename();
    const std::string framework = framework_of_library(library);
    if (framework.empty()) continue;
    return {has("/horovod/") ? "horovod" : framework, "has loaded " + library};
  }
  return {};
}

std::set<std::string> files_mapped_by(pid_t pid, const std::string& prefix) {
  std::set<std::string> files;
  for (const std::string& line : split(text_of("/proc/" + std::to_string(pid) + "/maps"), '\n')) {
    std::string path = line.substr(std::min(line.find('/'), line.size()));
    if (path.starts_with(prefix)) files.insert(std::move(path));
  }
  return files;
}

}  // namespace platoon::agent
