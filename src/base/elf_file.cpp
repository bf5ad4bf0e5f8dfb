#include "base/elf_file.hpp"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon {
namespace {

constexpr std::uint64_t kMaxElfEntries = 4096;
constexpr std::size_t kMaxLoaderCacheBytes = std::size_t{64} << 20;

// Reads `count` items at `offset`, or fewer if the file ends first.
template <class T>
std::vector<T> read_at(const Fd& file, std::uint64_t offset, std::uint64_t count) {
  std::vector<T> items(std::min(count, kMaxElfEntries));
  const ssize_t got =
      ::pread(file.get(), items.data(), items.size() * sizeof(T), static_cast<off_t>(offset));
  items.resize(std::max<ssize_t>(got, 0) / sizeof(T));
  return items;
}

std::string text_at(const Fd& file, std::uint64_t offset) {
  const auto bytes = read_at<char>(file, offset, kMaxElfEntries);
  return {bytes.begin(), std::ranges::find(bytes, '\0')};
}

// The dynamic section gives a table by its address in memory, which a segment maps to the file.
std::uint64_t offset_of(const std::vector<Elf64_Phdr>& segments, std::uint64_t address) {
  const auto holder = std::ranges::find_if(segments, [address](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz;
  });
  return holder == segments.end() ? 0 : address - holder->p_vaddr + holder->p_offset;
}

int glibc_needed(const Fd& file, std::uint64_t at, std::uint64_t strings) {
  constexpr std::string_view kLead = "GLIBC_2.";
  int minor = 0;
  std::uint64_t budget = kMaxElfEntries;
  for (bool has_more = true; has_more && budget > 0;) {
    const auto library = read_at<Elf64_Verneed>(file, at, 1);
    if (library.empty()) break;
    --budget;
    std::uint64_t version_at = at + library[0].vn_aux;
    for (int left = library[0].vn_cnt; left > 0 && budget > 0; --left, --budget) {
      const auto version = read_at<Elf64_Vernaux>(file, version_at, 1);
      if (version.empty()) break;
      const std::string name = text_at(file, strings + version[0].vna_name);
      if (name.starts_with(kLead) && (version[0].vna_flags & VER_FLG_WEAK) == 0)
        minor = std::max(minor, parse_number<int>(split(name, '.')[1]).value_or(0));
      version_at += version[0].vna_next;
    }
    at += library[0].vn_next;
    has_more = library[0].vn_next != 0;
  }
  return minor;
}

}  // namespace

ElfNeeds needs_of_elf(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const auto header = read_at<Elf64_Ehdr>(file, 0, 1);
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0 ||
      header[0].e_ident[EI_CLASS] != ELFCLASS64) {
    return {};
  }
  ElfNeeds needs{.machine = header[0].e_machine};
  const auto segments = read_at<Elf64_Phdr>(file, header[0].e_phoff, header[0].e_phnum);
  std::vector<Elf64_Dyn> entries;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_INTERP) needs.loader = text_at(file, segment.p_offset);
    if (segment.p_type == PT_DYNAMIC)
      entries = read_at<Elf64_Dyn>(file, segment.p_offset, segment.p_filesz / sizeof(Elf64_Dyn));
  }
  const auto table = std::ranges::find(entries, DT_STRTAB, &Elf64_Dyn::d_tag);
  const std::uint64_t strings = table == entries.end() ? 0 : offset_of(segments, table->d_un.d_ptr);
  if (strings == 0) return needs;
  std::ranges::stable_sort(entries, {}, &Elf64_Dyn::d_tag);
  for (const Elf64_Dyn& entry : entries) {
    const std::uint64_t value = entry.d_un.d_val;
    if (entry.d_tag == DT_NEEDED) needs.libraries.push_back(text_at(file, strings + value));
    if (entry.d_tag == DT_RPATH || entry.d_tag == DT_RUNPATH) {
      for (std::string& folder : split(text_at(file, strings + value), ':'))
        needs.search_folders.push_back(std::move(folder));
    }
    if (entry.d_tag == DT_VERNEED)
      needs.glibc_minor = glibc_needed(file, offset_of(segments, value), strings);
  }
  return needs;
}

// Every format of the cache holds each library's path as a C string.
SystemLibraries::SystemLibraries() {
  for (std::string& path :
       split(read_file_or_empty("/etc/ld.so.cache", kMaxLoaderCacheBytes), '\0')) {
    if (!path.starts_with('/') || path.find("/glibc-hwcaps/") != std::string::npos) continue;
    std::string name = base_name(path);
    paths_.emplace(std::move(name), std::move(path));
  }
}

std::string SystemLibraries::find(const std::string& name, std::uint16_t machine) const {
  for (auto [found, end] = paths_.equal_range(name); found != end; ++found) {
    if (needs_of_elf(found->second).machine == machine) return found->second;
  }
  return "";
}

}  // namespace platoon
