#pragma once

// Reads the user's keys and known_hosts files for libssh2.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/hosts/transports/libssh2_library.hpp"
#include "launcher/hosts/transports/ssh_settings.hpp"

namespace platoon::launcher {

// The keys that ssh would offer, in its order. A login that libssh2 cannot finish counts against
// the user at the server, so there are none if it is likely to need a key that only ssh can use.
// It must not outlive `session`.
class UserKeys {
 public:
  struct Key {
    libssh2_agent_publickey* of_agent = nullptr;
    std::string file;  // otherwise
  };

  UserKeys(LIBSSH2_SESSION* session, const PlainLogin& login);

  const std::vector<Key>& list() const { return keys_; }
  // False if ssh would go on to further key files.
  bool is_complete() const { return is_complete_; }
  // Returns as libssh2's calls do.
  int log_in_with(const Key& key) const;

 private:
  std::vector<libssh2_agent_publickey*> read_agent();

  LIBSSH2_SESSION* session_;
  const PlainLogin& login_;
  std::unique_ptr<LIBSSH2_AGENT, void (*)(LIBSSH2_AGENT*)> agent_;
  std::vector<Key> keys_;
  bool is_complete_ = true;
};

// What the user's known_hosts files say of one host. It must not outlive `session`.
class KnownHost {
 public:
  KnownHost(LIBSSH2_SESSION* session, const PlainLogin& login);

  // The files with patterns or markers, which libssh2 would misread, that are not yet in
  // PlainLogin::looked_up. Nothing else here holds until there are none.
  const std::vector<std::string>& files_to_look_up() const { return files_to_look_up_; }
  // Those of the user's host key algorithms for which the files have the host's key, with commas
  // between them. Empty too if one of its keys is revoked.
  std::string key_algorithms(const PlainLogin& login) const;
  bool has_key(std::string_view key) const;

 private:
  void read_files(const PlainLogin& login);
  int look_up(std::string_view key, int type) const;

  std::string name_;
  std::vector<std::string> files_to_look_up_;
  std::unique_ptr<LIBSSH2_KNOWNHOSTS, void (*)(LIBSSH2_KNOWNHOSTS*)> entries_;
};

}  // namespace platoon::launcher
