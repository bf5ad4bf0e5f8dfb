#include "launcher/snapshot/git.hpp"

#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxGitBytes = std::size_t{1} << 30;
// From git's start. Only a job that ends sooner ever waits.
constexpr std::chrono::milliseconds kGitPatience{50};

// The output goes to a file in memory, since Children keeps only the end of a tool's output.
std::optional<SpawnRequest> git_request(Environment environment, const std::string& folder,
                                        std::vector<std::string> arguments, const Fd& output) {
  const auto git = find_system_program("git", environment);
  if (!git) return std::nullopt;
  // In a hook of git's, these name a repository by paths that hold only in the hook's folder.
  for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}) environment.erase(name);
  // A lock on the index could make the user's own git command fail.
  environment["GIT_OPTIONAL_LOCKS"] = "0";
  arguments.insert(arguments.begin(), "git");
  return SpawnRequest{.path = *git,
                      .arguments = std::move(arguments),
                      .environment = std::move(environment),
                      .folder = folder,
                      .output = output.get(),
                      .dies_with_parent = true};
}

std::string git_output(const Fd& output) {
  return read_file_or_empty("/proc/self/fd/" + std::to_string(output.get()), kMaxGitBytes);
}

bool is_in_repository(const std::string& folder) {
  std::error_code missing;
  return !git_work_tree_of(fs::canonical(folder, missing)).empty();
}

std::vector<std::string> status_arguments() {
  return {"status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=normal"};
}

GitState parse_git_status(const std::string& text) {
  constexpr std::string_view kCommitLine = "# branch.oid ";
  GitState state;
  for (const std::string& line : nonblank_lines(text)) {
    if (!line.starts_with('#')) state.is_dirty = true;
    if (line.starts_with(kCommitLine) && !line.ends_with("(initial)")) {
      state.commit = line.substr(kCommitLine.size());
    }
  }
  return state;
}

}  // namespace

std::string git_work_tree_of(const std::string& folder) {
  for (fs::path up = folder; up.has_relative_path(); up = up.parent_path()) {
    if (std::error_code missing; fs::exists(up / ".git", missing)) return up;
  }
  return "";
}

std::optional<std::string> ask_git(const Environment& environment, const std::string& folder,
                                   std::vector<std::string> arguments) {
  const Fd output = make_shared_memory(0);
  const auto request = git_request(environment, folder, std::move(arguments), output);
  if (!request) return std::nullopt;
  // If the caller has left it ignored, there would be no status to wait for.
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t pid = spawn(*request);
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0) {
    if (errno != EINTR) throw_errno("cannot wait for git");
  }
  if (!ExitStatus::from_wait_status(status).succeeded()) return std::nullopt;
  return git_output(output);
}

std::optional<GitState> git_state_of(const Environment& environment, const std::string& folder) {
  if (!is_in_repository(folder)) return std::nullopt;
  const std::optional<std::string> status = ask_git(environment, folder, status_arguments());
  return status ? std::optional(parse_git_status(*status)) : std::nullopt;
}

GitStateQuery::GitStateQuery(EventLoop& loop, Children& children, const Environment& environment,
                             const std::string& folder,
                             std::function<void(const GitState&)> on_state)
    : patience_(loop) {
  if (!is_in_repository(folder)) return;
  try {
    output_ = make_shared_memory(0);
    const auto request = git_request(environment, folder, status_arguments(), output_);
    if (!request) return;
    git_ = children.start(*request, [this, on_state = std::move(on_state)](ExitStatus status) {
      if (status.succeeded()) on_state(parse_git_status(git_output(output_)));
      output_.close();
      end_wait();
    });
  } catch (const std::system_error&) {
    // The job runs all the same, and its record names no commit.
    return;
  }
  patience_.start(kGitPatience, [this] { end_wait(); });
}

GitStateQuery::~GitStateQuery() { git_.signal_group(SIGKILL); }

void GitStateQuery::when_done(Callback callback) {
  on_done_ = std::move(callback);
  if (!patience_.pending()) end_wait();
}

void GitStateQuery::end_wait() {
  patience_.cancel();
  if (on_done_) std::exchange(on_done_, nullptr)();
}

}  // namespace platoon::launcher
