#include "launcher/hosts/folder_sync.hpp"

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/hosts/transports/helper_socket.hpp"
#include "launcher/installation.hpp"
#include "link/tunnels.hpp"

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxListBytes = std::size_t{256} << 20;
constexpr int kSomeFilesFailed = 23;
constexpr int kSomeFilesVanished = 24;

// The rsync pattern for exactly this path. A backslash escapes only where there is a wildcard.
std::string pattern_for(const std::string& path) {
  const bool has_wildcard = path.find_first_of("*?[") != std::string::npos;
  std::string pattern = "/";
  for (const char c : path) {
    if (has_wildcard && std::string_view("*?[\\").find(c) != std::string_view::npos)
      pattern += '\\';
    pattern += c;
  }
  return pattern;
}

// The patterns that are always excluded. A --workdir inside the folder must not be copied into
// itself, and a launch from a home folder must not replace the host's SSH keys.
std::vector<std::string> own_patterns(const config::Plan& plan) {
  std::vector<std::string> patterns{".git", "/.ssh", "PLATOON_LOGS/"};
  const std::string& logs = plan.log_dir.value;
  for (const std::string& path : {logs, logs + "/" + plan.name.value, plan.workdir.value}) {
    std::error_code ignored;
    const std::string within = fs::relative(path, fs::current_path(ignored), ignored);
    if (within.empty() || within == "." || within.starts_with("..")) continue;
    patterns.push_back(pattern_for(within));
  }
  return patterns;
}

Fd file_holding(const std::string& bytes) {
  Fd file = make_shared_memory(bytes.size());
  write_all(file.get(), bytes);
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::optional<SpawnRequest> tool(const Environment& environment, std::vector<std::string> words) {
  const auto path = find_system_program(words[0], environment);
  if (!path) return std::nullopt;
  return SpawnRequest{*path, std::move(words), environment};
}

std::string first_lines(const std::string& text) {
  std::vector<std::string> lines = split(trim(text), '\n');
  lines.resize(std::min<std::size_t>(lines.size(), 3));
  return join(lines, "\n");
}

}  // namespace

struct FolderSync::Copy {
  Copy(EventLoop& loop, StartupProgress::Step shown) : step(std::move(shown)), timer(loop) {}
  Copy(const Copy&) = delete;
  ~Copy() { rsync.signal_group(SIGKILL); }

  StartupProgress::Step step;
  Timer timer;
  std::string folder;
  OnDone on_done;
  bool is_second_try = false;
  // The members below belong to the current try.
  Child rsync;
  std::optional<HelperSocket> socket;
  std::optional<link::Tunnels> tunnels;
  std::optional<HelperCall> helper;  // held while the host's rsync runs
  std::optional<ToolResult> result;
  PendingRequest remote_rsync;
  std::optional<Problem> problem;  // reported in preference to `result`
};

FolderSync::FolderSync(Connector& connector, HostSet& hosts)
    : connector_(connector), hosts_(hosts) {}

FolderSync::~FolderSync() = default;

void FolderSync::copy(HostId host, std::string folder, OnDone on_done) {
  auto copy = std::make_unique<Copy>(connector_.loop,
                                     connector_.progress.begin("copying to", hosts_.name(host)));
  copy->folder = std::move(folder);
  copy->on_done = std::move(on_done);
  copies_[host] = std::move(copy);
  if (excludes_) return start(host);
  if (git_.pid() == 0) list_ignored();
}

void FolderSync::cancel(HostId host) { copies_.erase(host); }

// Only git knows all its rules: negations, the user's own file, and tracked files that match one.
void FolderSync::list_ignored() {
  const auto list = std::make_shared<Fd>(file_holding(""));
  const auto proceed = [this, list](const ToolResult& result) {
    std::string& excludes = excludes_.emplace();
    const std::string listed =
        read_file(fmt::format("/proc/self/fd/{}", list->get()), kMaxListBytes);
    // If git ignores the whole folder, its list is of no use.
    git_has_answered_ = result.status.succeeded() && !listed.starts_with("./");
    for (const std::string& path : split(listed, '\0')) {
      if (!path.empty()) excludes.append(pattern_for(path)).push_back('\0');
    }
    for (const auto& [host, copy] : copies_) start(host);
  };
  auto git = tool(connector_.environment, {"git", "ls-files", "-z", "--others", "--ignored",
                                           "--exclude-standard", "--directory"});
  if (!git) return proceed({.status = {.code = 127}});
  git->output = list->get();
  git_ = connector_.children.run_tool(*git, proceed);
}

void FolderSync::start(HostId host) {
  Copy& copy = *copies_.at(host);
  copy.result.reset();
  try {
    start_rsync(host, copy);
  } catch (const std::runtime_error& error) {
    copy.result = {.status = {.code = 1}};
    copy.problem = problem_of(error, Problem::Code::sync_failed);
    copy.timer.start({}, [this, host] { conclude(host); });
  }
}

void FolderSync::start_rsync(HostId host, Copy& copy) {
  // The host's folders keep their own modes, and may be links to other disks.
  std::vector<std::string> words{"rsync",      "--recursive",     "--links",
                                 "--times",    "--executability", "--omit-dir-times",
                                 "--compress", "--keep-dirlinks"};
  words.push_back(fmt::format("--rsh='{}'", join(split(own_path(), '\''), "''")));
  for (const std::string& own : own_patterns(connector_.plan)) words.push_back("--exclude=" + own);
  if (git_has_answered_) {
    words.insert(words.end(), {"--from0", "--exclude-from=-"});
  } else {
    words.emplace_back("--filter=:- .gitignore");
  }
  words.insert(words.end(), {"./", "host:."});
  auto rsync = tool(connector_.environment, std::move(words));
  if (!rsync) {
    throw ProblemError(Problem::Code::sync_failed, "there is no rsync on the launcher",
                       "install it");
  }

  copy.tunnels.emplace(connector_.loop, [this, host](link::TunnelFrame frame) {
    hosts_.send(host, std::move(frame));
  });
  // The helper's arguments are "host", and then the command for it.
  copy.socket.emplace(connector_.loop, [this, host, &copy](HelperCall call) {
    if (call.arguments.size() < 2 || copy.helper || !copy.tunnels) return;
    link::RunRsync run{copy.folder, {call.arguments.begin() + 1, call.arguments.end()}};
    copy.remote_rsync =
        hosts_.ask(host, std::move(run), kNoDeadline,
                   [this, host](const auto& ended) { remote_ended(host, ended.problem); });
    copy.tunnels->open(link::kRsyncTunnel, std::move(call.input), std::move(call.output));
    copy.helper = std::move(call);
  });
  copy.socket->announce_in(rsync->environment);
  const Fd excludes = file_holding(excludes_.value_or(""));
  rsync->input = excludes.get();
  copy.rsync = connector_.children.run_tool(*rsync, [this, host, &copy](const ToolResult& result) {
    copy.result = result;
    if (!copy.helper) conclude(host);
  });
}

void FolderSync::receive(HostId host, const link::TunnelFrame& frame) {
  const auto found = copies_.find(host);
  if (found != copies_.end() && found->second->tunnels) found->second->tunnels->receive(frame);
}

void FolderSync::remote_ended(HostId host, const std::optional<Problem>& problem) {
  Copy& copy = *copies_.at(host);
  copy.problem = problem;
  if (!problem) {
    copy.helper->succeed();
  } else {
    copy.tunnels.reset();
  }
  copy.helper.reset();
  if (copy.result) conclude(host);
}

void FolderSync::conclude(HostId host) {
  const ToolResult result = copies_.at(host)->result.value_or(ToolResult{});
  // Copies to hosts that share a file system can collide, so try once more.
  if (result.status.code == kSomeFilesFailed &&
      !std::exchange(copies_.at(host)->is_second_try, true)) {
    return start(host);
  }
  const std::unique_ptr<Copy> copy = std::move(copies_.extract(host).mapped());
  if (result.status.succeeded() || result.status.code == kSomeFilesVanished) {
    return copy->on_done(std::nullopt);
  }
  const Problem known = copy->problem.value_or(Problem{});
  const std::string& said = known.what.empty() ? result.error : known.what;
  const std::string why = said.empty() ? "rsync " + result.status.describe() : first_lines(said);
  copy->on_done(Problem{Problem::Code::sync_failed, "--sync failed: " + why, known.fix});
}

}  // namespace platoon::launcher
