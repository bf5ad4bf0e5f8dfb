#pragma once

// Puts one environment together, from the files that this host has already and those that the
// launcher sends. The methods block, and throw std::runtime_error.

#include <cstdint>
#include <string>
#include <vector>

#include "agent/files/environment_store.hpp"

namespace platoon::agent {

class EnvironmentDraft {
 public:
  // The caller holds the draft's lock. Both references must outlive this.
  EnvironmentDraft(const EnvironmentStore& store, const std::string& name,
                   const link::Manifest& manifest);

  // Checks the space, and takes what it can from other environments and from a copy that was cut
  // short. Returns the places in the manifest of the files that are left for `write`.
  std::vector<std::uint32_t> reuse_files();
  void write(std::uint32_t place, const link::Content& content);

 private:
  // A file with the wanted content in another environment.
  struct Donor {
    std::string root;  // empty: there is none
    link::FileEntry entry;
  };

  std::vector<Donor> find_donors() const;
  bool is_there(const link::ShippedFile& file) const;
  void check_space(std::int64_t bytes) const;
  bool take_from(const Donor& donor, const link::ShippedFile& file) const;

  const EnvironmentStore& store_;
  const link::Manifest& manifest_;
  std::string root_;  // that it will have
  std::string draft_root_;
};

}  // namespace platoon::agent
