#pragma once

// What launcher and agent say in a file session (see link/files/file_socket.hpp). The launcher asks
// one request at a time. A Problem in place of a reply ends the session. Every path is absolute,
// unless a comment says otherwise. A change here raises kVersion in link/messages.hpp.

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "link/files/file_tree.hpp"

namespace platoon::link {

struct FilesListed {
  std::vector<FileEntry> entries;
  std::int64_t now_ns = 0;  // the host's clock, afterwards
  static auto fields(auto& self) { return std::tie(self.entries, self.now_ns); }
};

// As `list_matches`.
struct ListFiles {
  using Reply = FilesListed;
  std::string folder;
  std::string pattern;
  static auto fields(auto& self) { return std::tie(self.folder, self.pattern); }
};

// As `entry_at` of each, following links.
struct LookUpFiles {
  using Reply = FilesListed;
  std::vector<std::string> paths;
  static auto fields(auto& self) { return std::tie(self.paths); }
};

struct FileHashed {
  std::string hash;  // empty if it cannot be read
  static auto fields(auto& self) { return std::tie(self.hash); }
};

struct HashFile {
  using Reply = FileHashed;
  std::string path;
  static auto fields(auto& self) { return std::tie(self.path); }
};

// The reply is the content of each.
struct ReadFiles {
  std::vector<std::string> paths;
  static auto fields(auto& self) { return std::tie(self.paths); }
};

struct FilesWritten {};

// The content of each regular file follows.
struct WriteFiles {
  using Reply = FilesWritten;
  std::vector<FileEntry> entries;
  static auto fields(auto& self) { return std::tie(self.entries); }
};

// --- For --ship-env. A host keeps an environment below a root, at the paths that it has on the
// launcher's host. Hosts store ShippedFile, Relocation and Manifest, so a change to them raises the
// version in agent/files/environment_store.cpp too.

struct ShippedFile {
  FileEntry entry;  // its size is 0 unless it is a regular file
  std::string hash;
  bool names_prefix = false;  // its content holds one of the Relocation's folders
  static auto fields(auto& self) { return std::tie(self.entry, self.hash, self.names_prefix); }
};

struct Relocation {
  std::vector<std::string> prefixes;  // folders that come to lie below the root
  std::string project;                // if not empty, it becomes `host_project`
  std::string host_project;

  bool operator==(const Relocation&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.prefixes, self.project, self.host_project);
  }
};

struct Manifest {
  std::string origin;  // what users know it by: HOST:FOLDER
  Relocation relocation;
  std::vector<ShippedFile> files;  // each folder comes before its content
  static auto fields(auto& self) { return std::tie(self.origin, self.relocation, self.files); }
};

// A library that the loader would not find by itself below the root.
struct ShippedLibrary {
  std::string name;
  std::string path;
  bool is_of_system = false;  // a host's own of that name is preferred
  static auto fields(auto& self) { return std::tie(self.name, self.path, self.is_of_system); }
};

struct Platform {
  std::string processor;      // as uname has it
  std::uint16_t machine = 0;  // as ELF has it
  std::string loader;
  int glibc_minor = 0;
  std::string glibc_user;  // a file that needs that version
  std::vector<ShippedLibrary> libraries;
  static auto fields(auto& self) {
    return std::tie(self.processor, self.machine, self.loader, self.glibc_minor, self.glibc_user,
                    self.libraries);
  }
};

struct EnvironmentOpened {
  std::string root;       // empty: the host lacks it
  std::string libraries;  // a folder for LD_LIBRARY_PATH; empty if none is needed
  static auto fields(auto& self) { return std::tie(self.root, self.libraries); }
};

// Fails if the host cannot run the environment. One that it has stays until the agent exits.
struct OpenEnvironment {
  using Reply = EnvironmentOpened;
  std::string store;
  std::string name;  // a hash of the manifest
  Platform platform;
  bool will_store = false;  // if so, this waits while another session is storing it
  static auto fields(auto& self) {
    return std::tie(self.store, self.name, self.platform, self.will_store);
  }
};

struct FilesWanted {
  std::vector<std::uint32_t> files;  // by their places in the manifest
  static auto fields(auto& self) { return std::tie(self.files); }
};

// Follows an OpenEnvironment that has found nothing. The launcher then sends the content of each
// file that is wanted, and gets EnvironmentOpened.
struct StoreEnvironment {
  using Reply = FilesWanted;
  Manifest manifest;
  static auto fields(auto& self) { return std::tie(self.manifest); }
};

struct StoredEnvironment {
  std::string name;
  std::string origin;  // empty: its copy was never finished, or another release has made it
  std::int64_t bytes = 0;
  std::int64_t idle_seconds = 0;
  bool is_in_use = false;
  static auto fields(auto& self) {
    return std::tie(self.name, self.origin, self.bytes, self.idle_seconds, self.is_in_use);
  }
};

struct EnvironmentsListed {
  std::vector<StoredEnvironment> environments;  // the last used first
  static auto fields(auto& self) { return std::tie(self.environments); }
};

struct ListEnvironments {
  using Reply = EnvironmentsListed;
  std::string store;
  bool removes_unused = false;  // after listing them
  static auto fields(auto& self) { return std::tie(self.store, self.removes_unused); }
};

using FileRequest = std::variant<ListFiles, LookUpFiles, HashFile, ReadFiles, WriteFiles,
                                 OpenEnvironment, StoreEnvironment, ListEnvironments>;

}  // namespace platoon::link
