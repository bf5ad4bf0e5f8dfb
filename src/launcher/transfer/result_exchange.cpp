#include "launcher/transfer/result_exchange.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/hosts/sync/file_versions.hpp"
#include "launcher/transfer/result_merge.hpp"
#include "link/project_paths.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kResultsNamed = 3;

bool is_folder(const link::FileEntry& entry) { return entry.kind == link::FileEntry::Kind::folder; }
bool has_content(const link::FileEntry& entry) {
  return entry.kind == link::FileEntry::Kind::regular;
}

std::string start_of(const std::string& name) {
  return name.starts_with('/') ? "/" : name.starts_with("~/") ? "~/" : "";
}

std::string listed(std::vector<std::string> names) {
  return config::printable(first_few(std::move(names), kResultsNamed));
}

// Returns how far below a match of the pattern the entry lies. A host must not be able to make the
// launcher write anywhere else.
std::size_t depth_below(const std::string& pattern, const link::FileEntry& entry) {
  const std::vector<std::string> wanted = split(pattern, '/');
  const std::vector<std::string> parts = split(entry.path, '/');
  bool is_asked_for =
      parts.size() > wanted.size() || (parts.size() == wanted.size() && !link::leads_away(entry));
  for (std::size_t at = 0; at < parts.size() && is_asked_for; ++at) {
    if (at < wanted.size() && parts[at] == wanted[at]) continue;
    is_asked_for = !parts[at].empty() && parts[at] != "." && parts[at] != ".." &&
                   (at >= wanted.size() || link::fits_pattern(wanted[at], parts[at]));
  }
  if (!is_asked_for || entry.path.find('\0') != std::string::npos)
    throw wire::Malformed("its agent listed other files than it was asked to");
  return parts.size() - wanted.size();
}

}  // namespace

class ResultExchange::Run {
 public:
  Run(ResultExchange& exchange, const std::vector<ResultSource>& sources,
      FileTask::Sessions& sessions)
      : exchange_(exchange), sources_(sources), sessions_(sessions) {}

  void fetch(TransferProgress& progress) {
    std::map<std::string, std::vector<HostFile>> files;
    std::vector<Listing> listings(sources_.size());
    for (std::size_t source = 0; source < sources_.size(); ++source) {
      if (!sources_[source].has_run) continue;
      with_session(source, report.not_fetched, [&] {
        const std::int64_t lead_ns = list(source, listings[source]);
        add_files(source, listings[source], lead_ns, files);
      });
    }
    for (const std::string& pattern : exchange_.patterns_) {
      if (!matched_.contains(pattern) && report.not_fetched.empty())
        report.unmatched.push_back(pattern);
    }
    for (auto& [name, versions] : files) {
      try {
        plan(name, versions);
      } catch (const std::exception& error) {
        note_fault(versions.front().source, error);
        blocked_.insert(name);
      }
    }
    for (const Copies* copies : {&beside_, &named_}) {
      for (const auto& [source, list] : *copies) {
        with_session(source, report.not_fetched,
                     [&, from = source, &wanted = list] { receive(from, wanted, progress); });
      }
    }
    for (std::size_t source = 0; source < sources_.size(); ++source) {
      if (sources_[source].has_run && !report.not_fetched.contains(source))
        exchange_.settled_[sources_[source].label] = std::move(listings[source]);
    }
  }

  // One host after the other, so that each sees what has gone to a folder that it shares.
  void deliver(TransferProgress& progress) {
    for (std::size_t source = 0; source < sources_.size(); ++source) {
      if (sources_[source].is_target)
        with_session(source, report.not_delivered, [&] { deliver_to(source, progress); });
    }
  }

  FetchReport report;

 private:
  struct Copy {
    std::string name;
    link::FileEntry entry;
    std::string to;
    bool is_beside = false;
  };
  using Copies = std::map<std::size_t, std::vector<Copy>>;  // by source

  link::FileSocket& session(std::size_t source) { return sessions_[sources_[source].session]; }

  // After any failure, the session may be in the middle of a file.
  void with_session(std::size_t source, std::map<std::size_t, Problem>& problems,
                    const std::function<void()>& work) {
    const std::size_t number = sources_[source].session;
    try {
      if (!ended_.contains(number)) return work();
    } catch (const std::exception& error) {
      ended_[number] = problem_of(error, Problem::Code::sync_failed);
    }
    problems[source] = ended_.at(number);
  }

  void note_fault(std::size_t source, const std::exception& error) {
    report.not_fetched.emplace(source, problem_of(error, Problem::Code::sync_failed));
  }

  // Returns how far the host's clock is ahead.
  std::int64_t list(std::size_t source, Listing& listing) {
    std::int64_t lead_ns = 0;
    for (const std::string& typed : exchange_.patterns_) {
      const std::string start = start_of(typed);
      const std::string pattern = typed.substr(start.size());
      const std::int64_t asked_ns = unix_ns();
      link::FilesListed listed =
          session(source).ask(link::ListFiles{sources_[source].place.path_of(start), pattern});
      lead_ns = clock_lead_ns(listed.now_ns, asked_ns);
      for (link::FileEntry& entry : listed.entries) {
        const bool is_match = depth_below(pattern, entry) == 0;
        const std::string name = start + entry.path;
        const auto parent = listing.find(link::parent_path(name));
        if (parent == listing.end() ? !is_match : !is_folder(parent->second)) continue;
        if (is_kept_beside(name) || !listing.emplace(name, std::move(entry)).second) continue;
        if (is_match) tops_.insert(name);
      }
      if (!listed.entries.empty()) matched_.insert(typed);
    }
    return lead_ns;
  }

  bool is_kept_beside(const std::string& name) const {
    const std::string numberless = name.substr(0, name.rfind('~'));
    return std::ranges::any_of(sources_, [&](const ResultSource& one) {
      return numberless.ends_with(".from-" + one.label);
    });
  }

  // Once a delivery has replaced a host's file, its next is no later version of the one kept.
  std::string beside_suffix(std::size_t source, const std::string& name) const {
    const auto found = exchange_.replacements_.find({sources_[source].label, name});
    return ".from-" + sources_[source].label +
           (found == exchange_.replacements_.end() ? "" : fmt::format("~{}", found->second + 1));
  }

  // Only a test tells: two disks may use the same inode numbers, and NFS reports old sizes.
  bool shares_folder(std::size_t source, const std::string& name) {
    const std::string marker = "/" + link::partial_name();
    const std::string here = exchange_.home_.path_of(name) + marker;
    const auto [known, is_new] = shared_folders_.try_emplace({source, name});
    if (!is_new || !Fd(::open(here.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)))
      return known->second;
    const std::shared_ptr<void> removal(nullptr, [&here](void*) { ::unlink(here.c_str()); });
    const link::LookUpFiles request{{sources_[source].place.path_of(name) + marker}};
    return known->second = has_content(session(source).ask(request).entries.at(0));
  }

  bool is_shared(std::size_t source, const Listing& listing, std::string name) {
    while (!tops_.contains(name) && !name.empty()) name = link::parent_path(name);
    const auto top = listing.find(name);
    if (top != listing.end() && is_folder(top->second)) return shares_folder(source, name);
    return shares_folder(source, name.substr(0, name.rfind('/') + 1) + ".");
  }

  void add_files(std::size_t source, const Listing& listing, std::int64_t lead_ns,
                 std::map<std::string, std::vector<HostFile>>& files) {
    const Listing& settled = exchange_.settled_[sources_[source].label];
    for (const auto& [name, entry] : settled) {
      if (!listing.contains(name)) exchange_.names_.erase(name);
    }
    for (const auto& [name, entry] : listing) {
      HostFile file{.source = source, .entry = entry, .written_ns = entry.modified_ns - lead_ns};
      file.is_home = is_shared(source, listing, name);
      if (file.written_ns < sources_[source].since_ns) file.age = HostFile::Age::old;
      const auto before = settled.find(name);
      if (before != settled.end() && entry.seems_copy_of(before->second))
        file.age = HostFile::Age::settled;
      files[name].push_back(std::move(file));
    }
  }

  // Any other link may have come from a host, and lead to one of its earlier results.
  std::string path_at_home(const std::string& name) const {
    const std::string path = exchange_.home_.path_of(name);
    const bool follows = tops_.contains(name) && link::leads_away(link::entry_at(path));
    return follows ? std::filesystem::weakly_canonical(path).string() : path;
  }

  void plan(const std::string& name, std::vector<HostFile>& files) {
    if (blocked_.contains(link::parent_path(name))) return void(blocked_.insert(name));
    if (std::ranges::count(files, HostFile::Age::settled, &HostFile::age) == std::ssize(files))
      return;
    if (std::ranges::all_of(files, &HostFile::is_home)) return void(exchange_.names_.insert(name));
    const std::string path = path_at_home(name);
    link::FileEntry home = link::entry_at(path);
    // For a link that is named by itself, a host gives the file that it leads to, with that file's
    // time.
    if (home.kind == link::FileEntry::Kind::symlink && tops_.contains(name))
      home.modified_ns = std::min(home.modified_ns, link::entry_at(path, true).modified_ns);
    const auto folder = std::ranges::find_if(files, is_folder, &HostFile::entry);
    if (folder != files.end() && !is_folder(home)) {
      if (home.kind != link::FileEntry::Kind::none)
        throw std::runtime_error(name + " is a folder there, and " + path + " is not");
      link::replace_entry(path, folder->entry, nullptr);
    }
    for (HostFile& file : files) {
      file.beside = link::entry_at(path + beside_suffix(file.source, name));
      // --sync has brought it, from a job that ended a moment ago. Whole seconds would prove
      // nothing.
      const bool is_synced = home.changed_ns < sources_[file.source].started_ns &&
                             home.modified_ns == file.entry.modified_ns &&
                             home.modified_ns % 1'000'000'000 != 0 && home.size == file.entry.size;
      if (is_synced && file.age == HostFile::Age::fresh) file.age = HostFile::Age::old;
    }
    const Merge merge = merge_files(files, home, [&](const HostFile* file) {
      if (file == nullptr) return link::hash_or_empty(path);
      std::string hash;
      with_session(file->source, report.not_fetched, [&] { hash = hash_on(file->source, name); });
      return hash;
    });
    for (const std::size_t place : merge.beside) {
      const HostFile& file = files[place];
      beside_[file.source].push_back({name, file.entry, file.beside.path, /*is_beside=*/true});
      ++unsaved_[name];
    }
    if (merge.named)
      named_[files[*merge.named].source].push_back({name, files[*merge.named].entry, path});
    const auto is_jobs = [&home](const HostFile& file) {
      return file.age == HostFile::Age::fresh || file.is_home || is_folder(file.entry) ||
             home.seems_copy_of(file.entry);
    };
    if (merge.is_home_newer) {
      report.newer.push_back(name);
      exchange_.names_.erase(name);
    } else if (merge.named || std::ranges::any_of(files, is_jobs)) {
      exchange_.names_.insert(name);
    }
  }

  std::string hash_on(std::size_t source, const std::string& name) {
    return session(source).ask(link::HashFile{sources_[source].place.path_of(name)}).hash;
  }

  void receive(std::size_t source, std::vector<Copy> copies, TransferProgress& progress) {
    // The file that is to be replaced may be the only one of its kind.
    std::erase_if(copies,
                  [&](const Copy& one) { return !one.is_beside && unsaved_[one.name] > 0; });
    link::ReadFiles request;
    std::int64_t bytes = 0;
    for (const Copy& copy : copies) {
      if (!has_content(copy.entry)) continue;
      request.paths.push_back(sources_[source].place.path_of(copy.name));
      bytes += copy.entry.size;
    }
    progress.begin(sources_[source].host, bytes);
    session(source).send(link::FileRequest(std::move(request)));
    for (const Copy& copy : copies) {
      try {
        link::replace_entry(copy.to, copy.entry, [&](const link::TakeBytes& take) {
          session(source).receive_content([&](std::string_view piece) {
            take(piece);
            progress.add(piece.size());
          });
        });
      } catch (const link::UnreadFile& error) {
        if (!error.has_vanished) note_fault(source, error);
        continue;
      }
      ++report.files;
      report.bytes += copy.entry.size;
      report.hosts.insert(sources_[source].host);
      if (!copy.is_beside) continue;
      --unsaved_[copy.name];
      report.beside.push_back(copy.name + beside_suffix(source, copy.name));
    }
  }

  bool has_beside(std::size_t source, const std::string& name) const {
    return link::entry_at(path_at_home(name) + beside_suffix(source, name)).kind !=
           link::FileEntry::Kind::none;
  }

  // A host that has run the job loses nothing newer, since that has just been fetched.
  bool needs(std::size_t source, const std::string& name, const link::FileEntry& home,
             const link::FileEntry& there, std::int64_t lead_ns) {
    if (there.kind == link::FileEntry::Kind::none) return true;
    if (is_folder(there) || is_folder(home)) return false;
    // Two ranks' files may have one size and time.
    if (there.seems_copy_of(home) && !has_beside(source, name)) return false;
    const bool is_fetched = sources_[source].has_run && !report.not_fetched.contains(source);
    if (!is_fetched && there.modified_ns - lead_ns > home.modified_ns) return false;
    return !has_content(home) || there.size != home.size ||
           hash_on(source, name) != link::hash_or_empty(home.path);
  }

  void deliver_to(std::size_t source, TransferProgress& progress) {
    Listing listing;
    const std::int64_t lead_ns = list(source, listing);
    link::WriteFiles request;
    std::vector<std::string> contents;
    std::int64_t bytes = 0;
    for (const std::string& name : exchange_.names_) {
      link::FileEntry entry = link::entry_at(path_at_home(name));
      const auto found = listing.find(name);
      if (entry.kind == link::FileEntry::Kind::none || entry.kind == link::FileEntry::Kind::other ||
          (found != listing.end() && !needs(source, name, entry, found->second, lead_ns))) {
        continue;
      }
      if (found != listing.end() && is_shared(source, listing, name)) continue;
      if (has_beside(source, name)) ++exchange_.replacements_[{sources_[source].label, name}];
      if (has_content(entry)) contents.push_back(entry.path);
      bytes += has_content(entry) ? entry.size : 0;
      entry.path = sources_[source].place.path_of(name);
      request.entries.push_back(listing[name] = entry);
    }
    progress.begin(sources_[source].host, bytes);
    session(source).send(link::FileRequest(std::move(request)));
    for (const std::string& path : contents)
      session(source).send_content(path, nullptr, [&](std::size_t sent) { progress.add(sent); });
    session(source).receive<link::FilesWritten>();
    if (!report.not_fetched.contains(source))
      exchange_.settled_[sources_[source].label] = std::move(listing);
  }

  ResultExchange& exchange_;
  const std::vector<ResultSource>& sources_;
  FileTask::Sessions& sessions_;
  std::map<std::size_t, Problem> ended_;  // by session
  std::set<std::string> matched_;         // patterns
  std::set<std::string> tops_;            // the names that the patterns match
  std::set<std::string> blocked_;         // names below which nothing can be written
  std::map<std::string, int> unsaved_;    // how many files are still to be kept beside each name
  std::map<std::pair<std::size_t, std::string>, bool> shared_folders_;  // by source and name
  Copies beside_;
  Copies named_;
};

std::string ResultPlace::path_of(const std::string& name) const {
  if (name.starts_with('/')) return name;
  return name.starts_with("~/") ? home + name.substr(1) : link::child_path(folder, name);
}

FetchReport ResultExchange::run(const std::vector<ResultSource>& sources,
                                FileTask::Sessions& sessions, TransferProgress& fetching,
                                TransferProgress& delivering) {
  const std::lock_guard lock(mutex_);
  Run one(*this, sources, sessions);
  one.fetch(fetching);
  one.deliver(delivering);
  return std::move(one.report);
}

std::string FetchReport::summary() const {
  if (files == 0) return "";
  return fmt::format("fetched {} ({}) from {}", count_of(files, "file"), describe_size(bytes),
                     listed({hosts.begin(), hosts.end()}));
}

std::vector<std::string> FetchReport::warnings() const {
  std::vector<std::string> lines;
  if (!newer.empty()) lines.push_back("newer here, and so not replaced: " + listed(newer));
  if (!beside.empty())
    lines.push_back("other files of the same names are kept as " + listed(beside));
  if (!unmatched.empty()) lines.push_back("no host has " + listed(unmatched) + " to fetch");
  return lines;
}

std::optional<Problem> FetchReport::problem(const std::vector<ResultSource>& sources) const {
  std::set<std::string> lines;
  for (const auto& [source, found] : not_fetched) {
    lines.insert(fmt::format("cannot fetch from {}: {}", sources[source].host,
                             config::printable(found.what)));
  }
  if (lines.empty()) return std::nullopt;
  return Problem::quoting(Problem::Code::sync_failed, join({lines.begin(), lines.end()}, "\n"), "");
}

}  // namespace platoon::launcher
