#pragma once

// Reads the user's key files and known_hosts files for libssh2.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <libssh2.h>

#include "launcher/hosts/transports/ssh_settings.hpp"

namespace platoon::launcher {

// The key files that ssh would try, if libssh2 can try each of them just as ssh would. Otherwise
// none, since a login that libssh2 cannot finish counts against the user at the server.
std::vector<std::string> usable_keys(const PlainLogin& login);

// What the user's known_hosts files say of one host. It must not outlive `session`.
class KnownHost {
 public:
  KnownHost(LIBSSH2_SESSION* session, const PlainLogin& login);

  // Those of the user's host key algorithms for which the files have the host's key, with commas
  // between them. Empty too if the files use a feature that libssh2 does not support.
  std::string key_algorithms(const PlainLogin& login) const;
  bool has_key(std::string_view key) const;

 private:
  void read_files(const PlainLogin& login);
  int look_up(std::string_view key, int type) const;

  std::string name_;
  std::unique_ptr<LIBSSH2_KNOWNHOSTS, void (*)(LIBSSH2_KNOWNHOSTS*)> entries_;
};

}  // namespace platoon::launcher
