#include "launcher/snapshot/host_copies.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/snapshot/take_snapshot.hpp"

namespace platoon::launcher {
namespace {

// A heartbeat waits behind a piece.
constexpr std::size_t kPieceBytes = 512 << 10;

std::string describe_written(const link::CopyClosed& closed) {
  const std::size_t named = closed.first_written.size();
  return first_few(closed.first_written, named, closed.written - named);
}

}  // namespace

void HostCopies::open(HostId host, link::OpenCopy request, OnOpened on_opened) {
  OneCopy& copy = copies_[host];
  copy.stage = Stage::opening;
  copy.request = std::move(request);
  copy.on_opened = std::move(on_opened);
  ask_to_open(host);
}

void HostCopies::ask_to_open(HostId host) {
  OneCopy& copy = copies_.at(host);
  const auto on_reply = [this, host, &copy](const Result<link::CopyOpened>& result) {
    if (result.problem) return fail(host, *result.problem);
    if (result.reply.folder.empty()) return send_piece(host);
    copy.stage = Stage::open;
    copy.folder = result.reply.folder;
    copy.closed.reset();
    std::exchange(copy.on_opened, nullptr)(std::nullopt);
  };
  copy.pending = hosts_.ask(host, copy.request, kNoDeadline, on_reply);
}

void HostCopies::send_piece(HostId host) {
  OneCopy& copy = copies_.at(host);
  std::string bytes(kPieceBytes, '\0');
  try {
    if (!copy.snapshot) {
      const std::string path = stored_snapshot(copy.request.snapshot, environment_);
      copy.snapshot = Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    }
    const ssize_t count =
        copy.snapshot ? ::read(copy.snapshot.get(), bytes.data(), kPieceBytes) : -1;
    if (count < 0) throw_errno("cannot read the snapshot on the launcher");
    bytes.resize(count);
  } catch (const std::runtime_error& error) {
    return fail(host, {Problem::Code::sync_failed, error.what()});
  }
  if (bytes.empty()) copy.snapshot.close();
  copy.pending = hosts_.ask(host, link::StoreSnapshotPiece{std::move(bytes)}, kNoDeadline,
                            [this, host, &copy](const Result<link::PieceStored>& result) {
                              if (result.problem) return fail(host, *result.problem);
                              copy.snapshot ? send_piece(host) : ask_to_open(host);
                            });
}

void HostCopies::fail(HostId host, Problem problem) {
  const OnOpened on_opened = std::move(copies_.at(host).on_opened);
  cancel(host);
  problem.what = "the job's copy of the project cannot be made: " + problem.what;
  on_opened(problem);
}

void HostCopies::close(HostId host, Callback on_closed) {
  const auto found = copies_.find(host);
  if (found == copies_.end() || found->second.stage != Stage::open) {
    cancel(host);
    return on_closed();
  }
  OneCopy& copy = found->second;
  copy.stage = Stage::closing;
  const auto on_reply = [this, host, &copy,
                         on_closed = std::move(on_closed)](const Result<link::CopyClosed>& result) {
    if (!result.problem) copy.closed = result.reply;
    std::ranges::copy(result.reply.moved, std::back_inserter(copy.moved));
    on_closed();
    cancel(host);
  };
  copy.pending = hosts_.ask(host, link::CloseCopy{copies_.size() > 1}, kNoDeadline, on_reply);
}

bool HostCopies::is_closing(HostId host) const {
  const auto found = copies_.find(host);
  return found != copies_.end() && found->second.stage == Stage::closing;
}

void HostCopies::cancel(HostId host) {
  const auto found = copies_.find(host);
  if (found == copies_.end()) return;
  OneCopy& copy = found->second;
  copy.stage = Stage::over;
  copy.snapshot.close();
  copy.pending.reset();
  if (on_done_) when_done(std::exchange(on_done_, nullptr));
}

void HostCopies::when_done(Callback callback) {
  const auto is_busy = [](const auto& one) { return one.second.stage == Stage::closing; };
  if (std::ranges::none_of(copies_, is_busy)) return callback();
  on_done_ = std::move(callback);
}

// An agent that has found its copy in use leaves the answer to the other, which is one of this
// job's if that has examined a copy with the same path.
bool HostCopies::may_hold_files(const OneCopy& copy) const {
  if (copy.folder.empty()) return false;
  if (!copy.closed) return true;
  if (!copy.closed->is_in_use) return copy.closed->written > 0;
  return std::ranges::none_of(copies_, [&](const auto& other) {
    const OneCopy& one = other.second;
    return one.folder == copy.folder && one.closed && !one.closed->is_in_use;
  });
}

std::string HostCopies::folder() const {
  for (const auto& [host, copy] : copies_) {
    if (may_hold_files(copy)) return copy.folder;
  }
  return "";
}

std::vector<std::string> HostCopies::notices() const {
  // Hosts of which the same is to be said share a line.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> hosts_by_words;
  const auto note = [&](HostId host, const std::string& before, const std::string& after) {
    std::vector<std::string>& names = hosts_by_words[{before, after}];
    if (std::ranges::count(names, hosts_.name(host)) == 0) names.push_back(hosts_.name(host));
  };
  for (const auto& [host, copy] : copies_) {
    if (!copy.moved.empty()) {
      note(host,
           fmt::format("the job's ignored {} moved to {}",
                       (copy.moved.size() == 1 ? "folder " : "folders ") + join(copy.moved, ", ") +
                           (copy.moved.size() == 1 ? " has" : " have"),
                       copy.request.snapshot.host_project),
           "");
    }
    if (copy.closed && !copy.closed->changed.empty()) {
      note(host, "the job shares the ignored paths of " + copy.request.snapshot.host_project,
           ", of which these have changed while it ran: " + join(copy.closed->changed, ", "));
    }
    if (!may_hold_files(copy)) continue;
    if (copy.closed && !copy.closed->is_in_use) {
      note(host,
           fmt::format("the job wrote {} in {}", count_of(copy.closed->written, "file"),
                       copy.folder),
           ": " + describe_written(*copy.closed));
    } else {
      note(host, "any files that the job wrote are in " + copy.folder, "");
    }
  }
  std::vector<std::string> lines;
  lines.reserve(hosts_by_words.size());
  for (const auto& [words, names] : hosts_by_words) {
    lines.push_back(config::printable(words.first + " on " + join(names, ", ") + words.second));
  }
  return lines;
}

}  // namespace platoon::launcher
