#pragma once

#include <string>
#include <vector>

// Where the user's recent jobs keep their logs: a folder of links, named TIME-ID.
namespace platoon::launcher::watch {

struct IndexEntry {
  std::string id;
  std::string folder;
};

// Also forgets the oldest jobs. Returns what went wrong; empty if nothing did.
std::string add_to_index(const IndexEntry& job);

std::vector<IndexEntry> read_index();

}  // namespace platoon::launcher::watch
