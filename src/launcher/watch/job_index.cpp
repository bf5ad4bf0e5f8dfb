#include "launcher/watch/job_index.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "launcher/disk_thread.hpp"
#include "link/state_folder.hpp"

namespace platoon::launcher::watch {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kEndedJobsKept = 200;
constexpr std::chrono::minutes kRenewalInterval{1};

// A queue that goes on keeps the jobs that have ended within this time, however many, since a
// script may yet wait for all that it has submitted.
constexpr std::chrono::hours kRecentEnd{24};
// How long a caller waits for the home folder. The link is still made or renamed after that.
constexpr std::chrono::seconds kHomeTimeout{1};
constexpr const char* kLiveTag = "live";

fs::path index_folder() { return state_folder("jobs"); }

struct LinkName {
  std::string text;
  WallTime time;
  std::string id;
  bool is_live = false;
};

std::vector<LinkName> links_oldest_first(const fs::path& folder) {
  std::vector<LinkName> links;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    const std::vector<std::string> parts = split(name, '-');
    const auto time = parse_number<WallTime::rep>(parts.front());
    if (std::error_code gone; time && entry->is_symlink(gone)) {
      links.push_back({name, WallTime(WallTime::duration(*time)), parts.back(),
                       parts.size() > 2 && parts[1] == kLiveTag});
    }
  }
  std::ranges::sort(links, {}, &LinkName::time);
  return links;
}

// Returns false if a link vanished meanwhile, as it does when it is renewed.
bool read_links(std::vector<IndexEntry>& entries, const std::string& only_id = "") {
  const fs::path index = index_folder();
  bool is_whole = true;
  for (const LinkName& link : links_oldest_first(index)) {
    if (!only_id.empty() && link.id != only_id) continue;
    std::error_code gone;
    const fs::path folder = fs::read_symlink(index / link.text, gone);
    if (!gone) entries.push_back({link.id, folder, link.time});
    if (gone) is_whole = false;
  }
  return is_whole;
}

void remove_old_links(const fs::path& folder, WallTime ended_before) {
  const WallTime expiry = std::chrono::system_clock::now() - kLinkExpiry;
  std::vector<LinkName> ended = links_oldest_first(folder);
  std::erase_if(ended, [&](const LinkName& link) { return link.is_live && link.time > expiry; });
  std::error_code ignored;
  for (std::size_t i = 0; i + kEndedJobsKept < ended.size() && ended[i].time < ended_before; ++i)
    fs::remove(folder / ended[i].text, ignored);
}

}  // namespace

fs::path state_folder(const char* name) { return link::state_folder(current_environment(), name); }

std::vector<IndexEntry> links_in(const std::filesystem::path& folder) {
  std::vector<IndexEntry> links;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code gone;
    const std::string target = std::filesystem::read_symlink(entry->path(), gone);
    if (!gone) links.push_back({entry->path().filename(), target});
  }
  return links;
}

std::vector<IndexEntry> read_index() {
  std::vector<IndexEntry> entries;
  if (!read_links(entries)) read_links(entries);
  return entries;
}

IndexEntry indexed(const std::string& id) {
  std::vector<IndexEntry> entries{{id}};
  if (!read_links(entries, id)) read_links(entries, id);
  return entries.back();
}

// Only the disk thread uses it.
class IndexRegistration::Link {
 public:
  Link(IndexEntry job, fs::path folder) : job_(std::move(job)), folder_(std::move(folder)) {}

  // Does nothing once the job has ended.
  std::error_code renew(bool is_live) {
    if (!is_live_) return {};
    is_live_ = is_live;
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    const std::string tag = is_live ? fmt::format("{}-", kLiveTag) : "";
    const fs::path fresh = folder_ / fmt::format("{:020}-{}{}", now.count(), tag, job_.id);
    std::error_code error;
    fs::rename(path_, fresh, error);
    if (error) {
      fs::create_directories(folder_, error);
      if (!error) fs::create_symlink(job_.folder, fresh, error);
    }
    if (!error) path_ = fresh;
    return error;
  }

 private:
  IndexEntry job_;
  fs::path folder_;
  fs::path path_;
  bool is_live_ = true;
};

// A home folder on a dead NFS server must not block the running job, so only `disk` touches it.
class IndexRegistration::Renewer {
 public:
  explicit Renewer(fs::path folder) : folder_(std::move(folder)) {}

  // The one of this process, which lasts while it has a link. For the event loop's thread alone.
  static std::shared_ptr<Renewer> shared(const fs::path& folder) {
    static std::weak_ptr<Renewer> current;
    std::shared_ptr<Renewer> renewer = current.lock();
    if (!renewer) current = renewer = std::make_shared<Renewer>(folder);
    return renewer;
  }

  // Returns the error, if there is one in time.
  std::error_code add(const std::shared_ptr<Link>& link) {
    {
      const std::lock_guard lock(mutex_);
      links_.insert(link);
    }
    const std::error_code error = renew(link, /*is_live=*/true);
    if (!std::exchange(has_tidied_, true))
      disk_.post([folder = folder_] { remove_old_links(folder, WallTime::max()); });
    return error;
  }

  void remove(const std::shared_ptr<Link>& link) {
    {
      const std::lock_guard lock(mutex_);
      links_.erase(link);
      has_shrunk_ = true;
    }
    std::ignore = renew(link, /*is_live=*/false);
  }

 private:
  std::error_code renew(const std::shared_ptr<Link>& link, bool is_live) {
    const auto error = std::make_shared<std::error_code>();
    disk_.post([link, is_live, error] { *error = link->renew(is_live); });
    return disk_.wait(kHomeTimeout) ? *error : std::error_code();
  }

  void run(const std::stop_token& stop) {
    std::condition_variable_any pause;
    std::unique_lock lock(mutex_);
    while (true) {
      pause.wait_for(lock, stop, kRenewalInterval, [] { return false; });
      if (stop.stop_requested()) return;
      if (disk_.stall() > kHomeTimeout) continue;
      // After a failure the next round may succeed, and no job depends on it.
      for (const std::shared_ptr<Link>& link : links_)
        disk_.post([link] { std::ignore = link->renew(/*is_live=*/true); });
      if (!std::exchange(has_shrunk_, false)) continue;
      disk_.post([folder = folder_] {
        remove_old_links(folder, std::chrono::system_clock::now() - kRecentEnd);
      });
    }
  }

  const fs::path folder_;
  DiskThread disk_;
  bool has_tidied_ = false;
  std::mutex mutex_;
  std::set<std::shared_ptr<Link>> links_;
  bool has_shrunk_ = false;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

IndexRegistration::IndexRegistration(IndexEntry job) {
  const fs::path folder = index_folder();
  if (folder.empty()) {
    problem_ = "neither HOME nor XDG_STATE_HOME is set";
    return;
  }
  link_ = std::make_shared<Link>(std::move(job), folder);
  renewer_ = Renewer::shared(folder);
  if (const std::error_code error = renewer_->add(link_))
    problem_ = fmt::format("cannot write to {}: {}", folder.string(), error.message());
}

IndexRegistration::~IndexRegistration() {
  if (renewer_) renewer_->remove(link_);
}

}  // namespace platoon::launcher::watch
