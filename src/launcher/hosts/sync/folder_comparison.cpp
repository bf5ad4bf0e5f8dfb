#include "launcher/hosts/sync/folder_comparison.hpp"

#include <algorithm>

#include "base/wire.hpp"

namespace platoon::launcher {
namespace {

// With the longest paths, a request still fits a frame.
constexpr std::size_t kPathsPerRequest = 2000;
constexpr std::int64_t kNsPerMs = 1'000'000;

// In a folder that the host shares, a file that is being written differs from its own listing. A
// copy would replace it, and its writer's further output would be lost.
bool may_be_in_use_by_both(const ListedFile& file, const link::FileState& there) {
  return there.kind == link::FileState::Kind::regular &&
         there.modified_ns >= file.state.modified_ns &&
         link::state_of_file(file.path) != file.state;
}

}  // namespace

FolderComparison::FolderComparison(HostSet& hosts, HostId host, std::string folder,
                                   const std::vector<ListedFile>& files, OnDone on_done)
    : hosts_(hosts),
      host_(host),
      folder_(std::move(folder)),
      on_done_(std::move(on_done)),
      listed_(files.size()) {
  for (const ListedFile& file : files) queue_.push_back(&file);
  const auto on_clock = [this, asked = unix_ns()](const Result<link::ClockRead>& result) {
    if (result.problem) return OnDone(on_done_)(result.problem);
    // The reading has lost up to a millisecond.
    host_ahead_ns_ = clock_lead_ns(result.reply.unix_ms * kNsPerMs, asked - kNsPerMs);
    describe_next();
  };
  request_ = hosts_.ask(host_, link::ReadClock{}, kNoDeadline, on_clock);
}

void FolderComparison::describe_next() {
  if (next_ == queue_.size()) return OnDone(on_done_)(std::nullopt);
  link::DescribeFiles request{.folder = folder_, .with_digests = next_ >= listed_};
  const std::size_t end =
      std::min(next_ + kPathsPerRequest, request.with_digests ? queue_.size() : listed_);
  for (std::size_t at = next_; at < end; ++at) request.paths.push_back(queue_[at]->path);
  const auto on_reply = [this, asked = end - next_](const Result<link::FilesDescribed>& result) {
    if (result.problem) return OnDone(on_done_)(result.problem);
    if (result.reply.files.empty() || result.reply.files.size() > asked) {
      throw wire::Malformed("its agent described other files than it was asked to");
    }
    take(result.reply.files);
  };
  request_ = hosts_.ask(host_, std::move(request), kNoDeadline, on_reply);
}

void FolderComparison::take(const std::vector<link::FileState>& described) {
  for (const link::FileState& there : described) {
    const ListedFile& file = *queue_[next_];
    next_++ < listed_ ? compare_times(file, there) : compare_contents(file, there);
  }
  describe_next();
}

void FolderComparison::compare_times(const ListedFile& file, const link::FileState& there) {
  const HostCopy copy = judge_host_copy(file, there, host_ahead_ns_);
  if (copy == HostCopy::current || may_be_in_use_by_both(file, there)) return;
  if (copy == HostCopy::outdated) to_copy_.push_back(file.path);
  if (copy == HostCopy::newer) queue_.push_back(&file);
}

// A later `git clone` on the host makes every file newer, though none differs.
void FolderComparison::compare_contents(const ListedFile& file, const link::FileState& there) {
  if (may_be_in_use_by_both(file, there)) return;
  const bool seems_equal = there.kind == file.state.kind && there.size == file.state.size &&
                           there.digest != 0 &&
                           there.digest == link::state_with_digest(file.path).digest;
  if (!seems_equal) {
    kept_.push_back(file.path);
  } else if (there.size <= link::kDigestedBytes) {
    // With the launcher's time, later launches know it for a copy.
    to_copy_.push_back(file.path);
  }
}

}  // namespace platoon::launcher
