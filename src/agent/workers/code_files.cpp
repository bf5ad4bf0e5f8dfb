#include "agent/workers/code_files.hpp"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <set>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCodeEndings[] = {".py",  ".ipynb", ".sh",   ".bash", ".R",    ".jl",
                                             ".lua", ".pl",    ".yaml", ".yml",  ".toml", ".gin"};
// These bound the time that the search adds to a job's start.
constexpr std::size_t kMaxCodeFiles = 200;
constexpr std::size_t kMaxCodeCandidates = 2000;

std::vector<std::string> split_at_any(std::string text, std::string_view separators) {
  std::ranges::replace_if(
      text, [&](char c) { return separators.find(c) != std::string_view::npos; }, '\n');
  return nonblank_lines(text);
}

// The modules that one line of Python may import. Of `from a import b`, b may be a module too.
std::vector<std::string> modules_imported_by(const std::string& line) {
  const bool has_package = line.starts_with("from ");
  if (!has_package && !line.starts_with("import ")) return {};
  std::vector<std::string> words = split_at_any(line.substr(0, line.find_first_of("#;")), " ,()");
  if (has_package && (words.size() < 3 || words[2] != "import")) return {};
  std::vector<std::string> modules;
  if (has_package) modules.push_back(words[1]);
  const std::string package = !has_package ? "" : words[1] + (words[1].ends_with('.') ? "" : ".");
  for (std::size_t at = has_package ? 3 : 1; at < words.size(); ++at) {
    if (words[at] != "as" && words[at - 1] != "as") modules.push_back(package + words[at]);
  }
  return modules;
}

// An environment's programs are installed on each host, and need not be equal byte for byte.
bool is_in_python_environment(const fs::path& program) {
  const fs::path prefix = program.parent_path().parent_path();
  std::error_code ignored;
  return fs::exists(prefix / "pyvenv.cfg", ignored) || fs::exists(prefix / "conda-meta", ignored);
}

class CodeSearch {
 public:
  explicit CodeSearch(const SpawnRequest& worker) : folder_(worker.folder) {
    const fs::path program = fs::path(worker.path).lexically_normal();
    const fs::path within = program.lexically_relative(folder_.lexically_normal());
    if (!within.empty() && *within.begin() != ".." && !is_in_python_environment(program)) {
      add(within, within.parent_path());
    }
    for (const std::string& argument : worker.arguments) add_if_code(argument);
    // An argument may be a shell's command line, or --config=FILE.
    std::string previous;
    for (const std::string& word : split_at_any(join(worker.arguments, " "), " \t=;&|'\"")) {
      previous == "-m" ? add_module(word, {}, {}, true) : add_if_code(word);
      previous = word;
    }
  }

  link::CodeDigests run() {
    link::CodeDigests digests;
    for (; !waiting_.empty() && digests.size() < kMaxCodeFiles; waiting_.pop_front()) {
      const Candidate file = waiting_.front();
      const std::uint64_t digest = link::digest_of_file(folder_ / file.path);
      if (digest == 0) continue;
      digests[file.path] = digest;
      if (file.path.extension() == ".py") add_imports(file);
    }
    return digests;
  }

 private:
  struct Candidate {
    fs::path path;  // relative to the workers' folder, unless the user gave it whole
    fs::path root;  // where its imports are looked for: the folder of the script that was started
  };

  void add(const fs::path& path, const fs::path& root) {
    const fs::path normal = path.lexically_normal();
    if (seen_.size() < kMaxCodeCandidates && seen_.insert(normal).second) {
      waiting_.push_back({normal, root});
    }
  }

  void add_if_code(const fs::path& word) {
    if (std::ranges::count(kCodeEndings, word.extension().native()) > 0) {
      add(word, word.parent_path());
    }
  }

  // Leading dots make `name` relative to `package`, the importer's own folder.
  void add_module(const std::string& name, const fs::path& root, const fs::path& package,
                  bool is_main = false) {
    const std::size_t dots = std::min(name.find_first_not_of('.'), name.size());
    fs::path path = dots == 0 ? root : package;
    for (std::size_t level = 1; level < dots; ++level) path /= "..";
    for (const std::string& part : split_at_any(name, ".")) path /= part;
    add(path.native() + ".py", root);
    add(path / "__init__.py", root);
    if (is_main) add(path / "__main__.py", root);
  }

  void add_imports(const Candidate& file) {
    const std::string text = read_file_or_empty(folder_ / file.path, link::kDigestedBytes);
    for (const std::string& line : nonblank_lines(text)) {
      for (const std::string& name : modules_imported_by(line)) {
        add_module(name, file.root, file.path.parent_path());
      }
    }
  }

  fs::path folder_;
  std::set<std::string> seen_;
  std::deque<Candidate> waiting_;
};

}  // namespace

link::CodeDigests digest_code(const SpawnRequest& worker) { return CodeSearch(worker).run(); }

}  // namespace platoon::agent
