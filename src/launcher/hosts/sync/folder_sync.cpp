#include "launcher/hosts/sync/folder_sync.hpp"

#include <unistd.h>

#include <csignal>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/hosts/sync/folder_comparison.hpp"
#include "launcher/hosts/transports/helper_socket.hpp"
#include "launcher/installation.hpp"
#include "link/tunnels.hpp"

namespace platoon::launcher {
namespace {

// For rsync's --files-from, which would take a name that begins with '#' or ';' for a comment.
Fd file_listing(const std::vector<std::string>& paths) {
  std::string bytes;
  for (const std::string& path : paths) bytes.append("./").append(path).push_back('\0');
  return memory_file_of(bytes);
}

// The host's folders keep their own modes, and may be links to other disks. The times are ignored
// since the list has only files that differ, and rsync would compare whole seconds.
std::vector<std::string> copy_arguments() {
  return {"--files-from=-",
          "--from0",
          "--ignore-missing-args",
          "--ignore-times",
          "--links",
          "--times",
          "--executability",
          "--omit-dir-times",
          "--compress",
          "--keep-dirlinks",
          fmt::format("--rsh='{}'", join(split(own_path(), '\''), "''")),
          "./",
          "host:."};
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
  link::SyncTarget target;
  OnDone on_done;
  std::optional<FolderComparison> comparison;
  bool is_second_try = false;
  // The members below belong to the current try.
  Child rsync;
  std::optional<HelperSocket> socket;
  std::optional<link::Tunnels> tunnels;
  std::optional<HelperCall> helper;  // held while the host's rsync runs
  std::optional<ToolResult> result;
  PendingRequest request;
  std::optional<Problem> problem;  // the host's, which is reported in preference to `result`
};

FolderSync::FolderSync(Connector& connector, HostSet& hosts, Mode mode)
    : connector_(connector), hosts_(hosts), mode_(mode) {}

FolderSync::~FolderSync() = default;

void FolderSync::begin(HostId host, link::SyncTarget target, OnDone on_done) {
  cancel(host);
  // A host that comes back after hours must get the folder as it is by then.
  if (copies_.empty()) {
    listing_.reset();
    lister_.emplace(connector_, [this](FolderListing listing) {
      listing_ = std::move(listing);
      for (const auto& [waiting, copy] : copies_) compare(waiting);
    });
  }
  const char* activity = mode_ == Mode::copy ? "copying to" : "checking";
  auto copy = std::make_unique<Copy>(connector_.loop,
                                     connector_.progress.begin(activity, hosts_.name(host)));
  copy->target = std::move(target);
  copy->on_done = std::move(on_done);
  copies_[host] = std::move(copy);
  if (listing_) compare(host);
}

void FolderSync::cancel(HostId host) { copies_.erase(host); }

void FolderSync::compare(HostId host) {
  Copy& copy = *copies_.at(host);
  if (listing_->problem) {
    return copy.timer.start({}, [this, host] { finish(host, listing_->problem); });
  }
  copy.comparison.emplace(hosts_, host, copy.target.folder, listing_->files,
                          [this, host](const std::optional<Problem>& problem) {
                            problem ? finish(host, problem) : start(host);
                          });
}

void FolderSync::start(HostId host) {
  Copy& copy = *copies_.at(host);
  copy.result.reset();
  try {
    SpawnRequest rsync = launchers_rsync(connector_.environment, copy_arguments());
    if (mode_ == Mode::copy) return start_rsync(host, copy, std::move(rsync));
  } catch (const std::runtime_error& error) {
    return finish(host, problem_of(error, Problem::Code::sync_failed));
  }
  const link::CheckSync check{copy.target, !copy.comparison->to_copy().empty()};
  copy.request = hosts_.ask(host, check, kNoDeadline,
                            [this, host](const auto& result) { finish(host, result.problem); });
}

void FolderSync::start_rsync(HostId host, Copy& copy, SpawnRequest rsync) {
  copy.tunnels.emplace(connector_.loop, [this, host](link::TunnelFrame frame) {
    hosts_.send(host, std::move(frame));
  });
  // The helper's arguments are "host", and then the command for it.
  copy.socket.emplace(connector_.loop, [this, host, &copy](HelperCall call) {
    if (call.arguments.size() < 2 || copy.helper || !copy.tunnels) return;
    link::RunRsync run{copy.target, {call.arguments.begin() + 1, call.arguments.end()}};
    copy.request = hosts_.ask(host, std::move(run), kNoDeadline, [this, host](const auto& ended) {
      remote_ended(host, ended.problem);
    });
    copy.tunnels->open(link::kRsyncTunnel, std::move(call.input), std::move(call.output));
    copy.helper = std::move(call);
  });
  copy.socket->announce_in(rsync.environment);
  const Fd files = file_listing(copy.comparison->to_copy());
  rsync.input = files.get();
  copy.rsync = connector_.children.run_tool(rsync, [this, host, &copy](const ToolResult& result) {
    copy.result = result;
    if (!copy.helper) rsync_ended(host);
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
  if (copy.result) rsync_ended(host);
}

void FolderSync::rsync_ended(HostId host) {
  Copy& copy = *copies_.at(host);
  const ToolResult result = copy.result.value_or(ToolResult{});
  // Copies to hosts that share a file system can collide, so try once more.
  if (result.status.code == kSomeFilesFailed && !std::exchange(copy.is_second_try, true)) {
    return start(host);
  }
  if (result.status.succeeded() || result.status.code == kSomeFilesVanished) {
    return finish(host, std::nullopt);
  }
  const std::string said =
      result.error.empty() ? "rsync " + result.status.describe() : result.error;
  finish(host, copy.problem.value_or(Problem{Problem::Code::sync_failed, said}));
}

void FolderSync::finish(HostId host, std::optional<Problem> problem) {
  const std::unique_ptr<Copy> copy = std::move(copies_.extract(host).mapped());
  if (!problem) return copy->on_done({.kept = copy->comparison->kept()});
  const char* lead = mode_ == Mode::copy ? "--sync failed: " : "--sync would fail: ";
  copy->on_done(
      {Problem{Problem::Code::sync_failed, lead + first_lines(problem->what), problem->fix}});
}

}  // namespace platoon::launcher
