#include "launcher/transfer/result_merge.hpp"

#include <algorithm>
#include <map>

namespace platoon::launcher {
namespace {

using link::FileEntry;

constexpr std::int64_t kLargeFileBytes = std::int64_t{256} << 20;

class Merger {
 public:
  Merger(const std::vector<HostFile>& files, const FileEntry& home, const HashOf& hash_of)
      : files_(files), home_(home), hash_of_(hash_of) {}

  Merge decide() {
    const std::vector<std::size_t> versions = distinct_versions();
    Merge merge;
    for (const std::size_t place : versions) {
      const HostFile& file = files_[place];
      if (place == versions.front() && may_take_name(place)) {
        const auto is_other = [&](auto is_at_home) {
          return std::any_of(versions.begin() + 1, versions.end(),
                             [&](std::size_t other) { return is_at_home(files_[other]); });
        };
        const bool is_others_own = is_other([](const auto& one) { return one.is_home; });
        if (!is_others_own && (file.is_home || is_copied(file) || are_equal(&file, nullptr)))
          continue;
        // A file that is being kept beside the name is not lost, however new it is.
        merge.is_home_newer =
            is_newer(home_, file) && !is_other([this](const auto& one) { return is_copied(one); });
        if (!merge.is_home_newer) {
          merge.named = place;
          continue;
        }
      }
      if (!is_newer(file.beside, file)) merge.beside.push_back(place);
    }
    return merge;
  }

 private:
  // A copy bears the time of its host's clock, which may be ahead, but was made by this one's.
  static bool is_newer(const FileEntry& here, const HostFile& file) {
    return here.kind != FileEntry::Kind::none &&
           std::min(here.modified_ns, here.changed_ns) > file.written_ns;
  }

  bool is_copied(const HostFile& file) const { return home_.seems_copy_of(file.entry); }

  const std::string& hash(const HostFile* file) {
    const auto [found, is_new] = hashes_.try_emplace(file);
    if (is_new) found->second = hash_of_(file);
    return found->second;
  }

  // Two ranks can write files of one size within one tick of their clocks.
  bool are_equal(const HostFile* one, const HostFile* other) {
    const FileEntry& first = one->entry;
    const FileEntry& second = other != nullptr ? other->entry : home_;
    if (one->is_home && (other == nullptr || other->is_home)) return true;
    if (first.kind != second.kind || first.size != second.size) return false;
    if (first.kind != FileEntry::Kind::regular) return first.target == second.target;
    // Hosts that share a folder with each other need not all read a large checkpoint.
    if (first.size > kLargeFileBytes && first.inode == second.inode &&
        first.modified_ns == second.modified_ns && first.changed_ns == second.changed_ns) {
      return true;
    }
    return !hash(one).empty() && hash(one) == hash(other);
  }

  bool is_wanted(const HostFile& file) const {
    if (file.entry.kind == FileEntry::Kind::folder || file.age == HostFile::Age::settled ||
        file.beside.seems_copy_of(file.entry)) {
      return false;
    }
    return file.age == HostFile::Age::fresh || (!is_copied(file) && !is_newer(home_, file));
  }

  std::vector<std::size_t> distinct_versions() {
    std::vector<std::size_t> versions;
    for (const HostFile::Age age : {HostFile::Age::fresh, HostFile::Age::old}) {
      for (std::size_t place = 0; place < files_.size(); ++place) {
        const HostFile& file = files_[place];
        const auto is_same = [&](std::size_t other) { return are_equal(&file, &files_[other]); };
        if (file.age == age && is_wanted(file) && std::ranges::none_of(versions, is_same))
          versions.push_back(place);
      }
    }
    return versions;
  }

  // A host that has once had to yield the name to a lower rank goes on doing so.
  bool may_take_name(std::size_t place) const {
    const auto is_folder = [](const FileEntry& one) { return one.kind == FileEntry::Kind::folder; };
    return !is_folder(home_) && std::ranges::none_of(files_, is_folder, &HostFile::entry) &&
           (place == 0 || files_[place].beside.kind == FileEntry::Kind::none);
  }

  const std::vector<HostFile>& files_;
  const FileEntry& home_;
  const HashOf& hash_of_;
  std::map<const HostFile*, std::string> hashes_;
};

}  // namespace

Merge merge_files(const std::vector<HostFile>& files, const FileEntry& home,
                  const HashOf& hash_of) {
  return Merger(files, home, hash_of).decide();
}

}  // namespace platoon::launcher
