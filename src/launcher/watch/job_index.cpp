#include "launcher/watch/job_index.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <set>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "link/state_folder.hpp"

namespace platoon::launcher::watch {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kJobsKept = 200;
constexpr std::chrono::minutes kRenewalInterval{1};

fs::path index_folder() { return state_folder("jobs"); }

std::vector<fs::path> links_oldest_first(const fs::path& folder) {
  std::vector<fs::path> links;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::error_code gone; entry->is_symlink(gone)) links.push_back(entry->path());
  }
  std::ranges::sort(links, {}, &fs::path::native);
  return links;
}

// Returns false if a link vanished meanwhile, as it does when it is renewed.
bool read_links(std::vector<IndexEntry>& entries) {
  bool is_whole = true;
  for (const fs::path& link : links_oldest_first(index_folder())) {
    const std::vector<std::string> name = split(link.filename().native(), '-');
    const auto time = parse_number<WallTime::rep>(name.front());
    std::error_code gone;
    const fs::path folder = fs::read_symlink(link, gone);
    if (time && !gone)
      entries.push_back({name.back(), folder, WallTime(WallTime::duration(*time))});
    if (gone) is_whole = false;
  }
  return is_whole;
}

}  // namespace

fs::path state_folder(const char* name) { return link::state_folder(current_environment(), name); }

std::vector<IndexEntry> read_index() {
  std::vector<IndexEntry> entries;
  if (!read_links(entries)) read_links(entries);
  return entries;
}

// A thread, since a home folder on a dead NFS server must not block a running job. All the jobs of
// a queue share it.
class IndexRegistration::Renewer {
 public:
  static std::shared_ptr<Renewer> shared() {
    static std::weak_ptr<Renewer> known;
    std::shared_ptr<Renewer> renewer = known.lock();
    if (!renewer) known = renewer = std::make_shared<Renewer>();
    return renewer;
  }

  void add(IndexRegistration& job) {
    const std::scoped_lock lock(mutex_);
    jobs_.insert(&job);
  }

  void remove(IndexRegistration& job) {
    const std::scoped_lock lock(mutex_);
    jobs_.erase(&job);
  }

 private:
  void remove_oldest_links() const {
    const std::vector<fs::path> links = links_oldest_first(folder_);
    std::error_code ignored;
    for (std::size_t i = 0; i + kJobsKept < links.size(); ++i) fs::remove(links[i], ignored);
  }

  void keep_renewing(const std::stop_token& stop) {
    std::condition_variable_any pause;
    do {
      remove_oldest_links();
      std::unique_lock lock(mutex_);
      pause.wait_for(lock, stop, kRenewalInterval, [] { return false; });
      // If one fails, the next may succeed, and the job does not depend on it.
      for (IndexRegistration* job : jobs_) std::ignore = job->renew();
    } while (!stop.stop_requested());
  }

  const fs::path folder_ = index_folder();
  std::mutex mutex_;
  std::set<IndexRegistration*> jobs_;
  std::jthread thread_{[this](const std::stop_token& stop) { keep_renewing(stop); }};
};

IndexRegistration::IndexRegistration(IndexEntry job)
    : job_(std::move(job)), folder_(index_folder()) {
  if (folder_.empty()) {
    problem_ = "neither HOME nor XDG_STATE_HOME is set";
  } else if (const std::error_code error = renew()) {
    problem_ = fmt::format("cannot write to {}: {}", folder_.string(), error.message());
  } else {
    renewer_ = Renewer::shared();
    renewer_->add(*this);
  }
}

IndexRegistration::~IndexRegistration() {
  if (!renewer_) return;
  renewer_->remove(*this);
  std::ignore = renew();
}

std::error_code IndexRegistration::renew() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const fs::path fresh = folder_ / fmt::format("{:020}-{}", now.count(), job_.id);
  std::error_code error;
  fs::rename(link_, fresh, error);
  if (error) {
    fs::create_directories(folder_, error);
    if (!error) fs::create_symlink(job_.folder, fresh, error);
  }
  if (!error) link_ = fresh;
  return error;
}

}  // namespace platoon::launcher::watch
