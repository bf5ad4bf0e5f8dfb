// The merging of hosts' results, the relocation of an environment's files, and what a host may make
// the launcher write.

#include <unistd.h>

#include <filesystem>

#include <doctest/doctest.h>

#include "base/elf_file.hpp"
#include "launcher/transfer/result_exchange.hpp"
#include "launcher/transfer/result_merge.hpp"
#include "link/files/relocation.hpp"

namespace platoon::launcher {
namespace {

using link::FileEntry;
using Age = HostFile::Age;
using Places = std::vector<std::size_t>;

// Its path stands for its content.
FileEntry file_of(const std::string& content, std::int64_t time, std::uint64_t inode) {
  return {content, FileEntry::Kind::regular, 0644, std::ssize(content), time, time, inode};
}

HostFile on_host(std::size_t rank, const std::string& content, std::int64_t time,
                 Age age = Age::fresh) {
  return {rank, file_of(content, time, 100 + rank), age, time};
}

FileEntry copy_at_home(const HostFile& original, std::int64_t time) {
  FileEntry copy = original.entry;
  copy.inode = 1;
  copy.changed_ns = time;
  return copy;
}

Merge merged(const std::vector<HostFile>& files, const FileEntry& home = {}) {
  return merge_files(files, home, [&](const HostFile* file) {
    return file != nullptr ? file->entry.path : home.path;
  });
}

TEST_CASE("the lowest rank's file takes the name, and those that differ go beside it") {
  const Merge merge =
      merged({on_host(0, "a", 11), on_host(1, "a", 12), on_host(2, "b", 11), on_host(3, "b", 13)});
  CHECK(merge.named == 0);
  CHECK(merge.beside == Places{2});
}

TEST_CASE("a second merge copies nothing, and a host that has yielded goes on doing so") {
  std::vector<HostFile> files{on_host(0, "a", 11), on_host(1, "b", 12)};
  const FileEntry home = copy_at_home(files[0], 21);
  files[1].beside = copy_at_home(files[1], 21);
  CHECK(!merged(files, home).named);
  CHECK(merged(files, home).beside.empty());

  files[0].age = Age::settled;
  files[1].entry = file_of("c", files[1].written_ns = 31, 101);
  CHECK(!merged(files, home).named);
  CHECK(merged(files, home).beside == Places{1});
}

TEST_CASE("a lower rank's copy does not displace what its writer has written since") {
  for (const Age age : {Age::old, Age::settled}) {
    const std::vector<HostFile> files{on_host(0, "old", 11, age), on_host(1, "new", 31)};
    const Merge merge = merged(files, copy_at_home(files[0], 21));
    CHECK(merge.named == 1);
    CHECK(merge.beside.empty());
  }
}

TEST_CASE("a newer file at home stays") {
  const Merge merge = merged({on_host(0, "a", 11)}, file_of("mine", 21, 1));
  CHECK(!merge.named);
  CHECK(merge.is_home_newer);
  CHECK(merge.beside == Places{0});
  CHECK(!merged({on_host(0, "a", 11)}, file_of("a", 21, 1)).is_home_newer);
}

TEST_CASE("a copy from a host whose clock is ahead is not newer than the host's next file") {
  HostFile next = on_host(0, "b", 1031);
  next.written_ns = 31;
  CHECK(merged({next}, copy_at_home(on_host(0, "a", 1011), 21)).named == 0);
}

TEST_CASE("a higher rank that writes at home yields the name, even within one tick") {
  std::vector<HostFile> files{on_host(0, "a", 11), on_host(1, "b", 11)};
  files[1].entry.inode = files[0].entry.inode;
  files[1].is_home = true;
  const Merge merge = merged(files, files[1].entry);
  CHECK(merge.named == 0);
  CHECK(merge.beside == Places{1});
}

TEST_CASE("a file that grows in a shared folder is left alone") {
  HostFile file = on_host(0, "ab", 12);
  file.is_home = true;
  const Merge merge = merged({file}, file_of("a", 11, 100));
  CHECK(!merge.named);
  CHECK(merge.beside.empty());
}

TEST_CASE("a listing that leads elsewhere than the user has asked is refused") {
  using Kind = FileEntry::Kind;
  const std::filesystem::path home =
      std::filesystem::temp_directory_path() / ("transfer-" + random_id(8));
  const std::vector<std::vector<FileEntry>> listings{
      {{".bashrc", Kind::regular}},
      {{"out", Kind::folder}, {"out/..", Kind::folder}},
      {{.path = "out", .kind = Kind::symlink, .target = "/"}},
      {{"/out", Kind::folder}}};
  for (const std::vector<FileEntry>& entries : listings) {
    auto [near, far] = make_socket_pair();
    link::FileSocket agent(std::move(far));
    agent.send(link::FilesListed{entries});
    FileTask::Sessions sessions;
    sessions.emplace_back(std::move(near));
    TransferProgress progress([](const Callback&) {}, nullptr);
    const FetchReport report = ResultExchange({"out"}, {home, home})
                                   .run({{"a", "a", 0, {"/work"}}}, sessions, progress, progress);
    CHECK(report.not_fetched.at(0).what == "its agent listed other files than it was asked to");
    CHECK(!std::filesystem::exists(home));
  }
}

link::Relocation example_relocation() { return {{"/env", "/code/.venv"}, "/code", "/there"}; }

std::string relocated(const std::string& content, const char* path = "/env/file") {
  return link::relocated(path, content, example_relocation(), "/root");
}

TEST_CASE("in text, a folder is replaced only where a path begins with it") {
  CHECK(relocated("#!/env/bin/python\n") == "#!/root/env/bin/python\n");
  CHECK(relocated("-L/env/lib '/env'") == "-L/root/env/lib '/root/env'");
  CHECK(relocated("/usr/bin/env /environment /env.txt") == "/usr/bin/env /environment /env.txt");
  CHECK(relocated("/code/src:/code/.venv/lib") == "/there/src:/root/code/.venv/lib");
}

TEST_CASE("a venv's interpreter is the copy, be it the system's or not") {
  CHECK(relocated("home = /usr/bin\nversion = 3\n", "/env/pyvenv.cfg") ==
        "home = /root/usr/bin\nversion = 3\n");
  CHECK(relocated("home = /env/bin\n", "/code/.venv/pyvenv.cfg") == "home = /root/env/bin\n");
}

TEST_CASE("a binary file keeps its length, and changes only where conda has left room") {
  const std::string unpadded = std::string("/env/debug") + '\0' + "next";
  const auto padded = [](std::string text) { return text.append(260 - text.size(), '\0') + "end"; };
  CHECK(relocated(unpadded) == unpadded);
  CHECK(relocated(padded("/env/ssl")) == padded("/root/env/ssl"));
}

TEST_CASE("a program's needs are read, and the system has its libraries") {
  const ElfNeeds needs = needs_of_elf("/proc/self/exe");
  CHECK(::access(needs.loader.c_str(), X_OK) == 0);
  CHECK(needs.glibc_minor >= 17);
  REQUIRE(!needs.libraries.empty());
  CHECK(SystemLibraries().find(needs.libraries[0], needs.machine).ends_with(needs.libraries[0]));
  CHECK(needs_of_elf("/etc/passwd").machine == 0);
}

}  // namespace
}  // namespace platoon::launcher
