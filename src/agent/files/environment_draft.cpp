#include "agent/files/environment_draft.hpp"

#include <unistd.h>

#include <unordered_map>

#include "base/problem.hpp"
#include "base/text.hpp"
#include "link/files/file_socket.hpp"
#include "link/files/relocation.hpp"
#include "link/project_paths.hpp"

namespace platoon::agent {
namespace {

using EntryKind = link::FileEntry::Kind;

constexpr std::int64_t kBlockBytes = 4096;

std::string whole_content(const link::Content& content) {
  std::string bytes;
  content([&bytes](std::string_view piece) { bytes += piece; });
  return bytes;
}

// A hard link shares the time, by which Python judges its compiled modules.
bool can_link(const link::FileEntry& donor, const link::ShippedFile& file) {
  return !file.names_prefix && donor.mode == file.entry.mode &&
         donor.modified_ns == file.entry.modified_ns;
}

// A job may have written to it.
bool is_intact(const std::string& root, const link::ShippedFile& file) {
  const link::FileEntry now = link::entry_at(root + file.entry.path);
  return link::is_copied_time(now.modified_ns, file.entry.modified_ns) &&
         (file.names_prefix || now.size == file.entry.size);
}

}  // namespace

EnvironmentDraft::EnvironmentDraft(const EnvironmentStore& store, const std::string& name,
                                   const link::Manifest& manifest)
    : store_(store),
      manifest_(manifest),
      root_(store.root(name)),
      draft_root_(store.draft_root(name)) {}

std::vector<EnvironmentDraft::Donor> EnvironmentDraft::find_donors() const {
  std::unordered_multimap<std::string, std::uint32_t> places;
  for (std::uint32_t place = 0; place < manifest_.files.size(); ++place) {
    const link::ShippedFile& file = manifest_.files[place];
    if (file.entry.size > 0) places.emplace(file.hash, place);
  }
  std::vector<Donor> donors(manifest_.files.size());
  for (const std::string& name : link::names_in_or_none(store_.folder())) {
    const std::optional<link::Manifest> other = store_.manifest_of(name);
    if (!other) continue;
    const std::string root = store_.root(name);
    const bool is_relocated_alike = other->relocation == manifest_.relocation;
    for (const link::ShippedFile& offer : other->files) {
      if (offer.names_prefix && !is_relocated_alike) continue;
      for (auto [found, end] = places.equal_range(offer.hash); found != end; ++found) {
        const link::ShippedFile& file = manifest_.files[found->second];
        Donor& donor = donors[found->second];
        if (offer.names_prefix != file.names_prefix) continue;
        if (!donor.root.empty() && (can_link(donor.entry, file) || !can_link(offer.entry, file)))
          continue;
        if (is_intact(root, offer)) donor = {root, offer.entry};
      }
    }
  }
  return donors;
}

bool EnvironmentDraft::is_there(const link::ShippedFile& file) const {
  const std::string path = draft_root_ + file.entry.path;
  const link::FileEntry there = link::entry_at(path);
  if (there.seems_copy_of(file.entry) && !file.names_prefix) return true;
  if (there.kind != EntryKind::none) ::unlink(path.c_str());
  return false;
}

void EnvironmentDraft::check_space(std::int64_t bytes) const {
  const auto available =
      static_cast<std::int64_t>(std::filesystem::space(store_.folder()).available);
  if (bytes <= available) return;
  throw ProblemError(Problem::Code::sync_failed,
                     "it needs " + describe_size(bytes) + " in " + store_.folder().string() +
                         ", where " + describe_size(available) + " is free",
                     "make room, as with `platoon envs --clear`, or name another folder with -e "
                     "XDG_CACHE_HOME=FOLDER");
}

std::vector<std::uint32_t> EnvironmentDraft::reuse_files() {
  const std::vector<Donor> donors = find_donors();
  const bool is_resumed = link::entry_at(draft_root_).kind != EntryKind::none;
  std::vector<std::uint32_t> missing;
  std::int64_t bytes = 0;
  for (std::uint32_t place = 0; place < manifest_.files.size(); ++place) {
    const link::ShippedFile& file = manifest_.files[place];
    if (is_resumed && is_there(file)) continue;
    missing.push_back(place);
    if (donors[place].root.empty() || !can_link(donors[place].entry, file))
      bytes += (file.entry.size / kBlockBytes + 1) * kBlockBytes;
  }
  check_space(bytes);
  link::replace_entry(draft_root_, {.kind = EntryKind::folder}, nullptr);
  std::vector<std::uint32_t> wanted;
  for (const std::uint32_t place : missing) {
    const link::ShippedFile& file = manifest_.files[place];
    if (file.entry.size == 0) {
      link::create_entry(draft_root_ + file.entry.path, file.entry, [](const auto&) {});
      continue;
    }
    if (donors[place].root.empty() || !take_from(donors[place], file)) wanted.push_back(place);
  }
  return wanted;
}

// The donor's environment may have been removed since it was found.
bool EnvironmentDraft::take_from(const Donor& donor, const link::ShippedFile& file) const {
  const std::string from = donor.root + donor.entry.path;
  const std::string to = draft_root_ + file.entry.path;
  if (can_link(donor.entry, file) && ::link(from.c_str(), to.c_str()) == 0) return true;
  const link::Content content = [&from](const auto& take) { link::read_in_pieces(from, take); };
  try {
    link::create_entry(to, file.entry, [&](const link::TakeBytes& take) {
      if (!file.names_prefix) return content(take);
      // All roots of a store have one length, so this holds for binary files too.
      std::string bytes = whole_content(content);
      for (std::size_t at = 0; (at = bytes.find(donor.root, at)) != std::string::npos; ++at)
        bytes.replace(at, donor.root.size(), root_);
      take(bytes);
    });
    return true;
  } catch (const std::system_error&) {
    ::unlink(to.c_str());
    return false;
  }
}

void EnvironmentDraft::write(std::uint32_t place, const link::Content& content) {
  const link::ShippedFile& file = manifest_.files.at(place);
  const std::string& path = file.entry.path;
  const link::Content checked = [&](const link::TakeBytes& take) {
    link::ContentHash hash;
    content([&](std::string_view bytes) {
      hash.add(bytes);
      take(bytes);
    });
    if (hash.hex() != file.hash) throw link::UnreadFile("", /*is_gone=*/true);
  };
  try {
    link::create_entry(draft_root_ + path, file.entry, [&](const link::TakeBytes& take) {
      if (!file.names_prefix) return checked(take);
      take(link::relocated(path, whole_content(checked), manifest_.relocation, root_));
    });
  } catch (const link::UnreadFile& error) {
    ::unlink((draft_root_ + path).c_str());
    if (link::is_python_cache(path)) return;
    if (!error.has_vanished) throw;
    throw ProblemError(Problem::Code::sync_failed, path + " has changed since the job was launched",
                       "launch it again, once no package is being installed");
  }
}

}  // namespace platoon::agent
