#pragma once

// Reads a host's SSH settings, to decide whether libssh2 can log in or the system's ssh is needed,
// and which of them that ssh must not follow.

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.hpp"

namespace platoon::launcher {

// A login that needs nothing but a direct connection, a known host key, and a key in a file or
// an agent.
struct PlainLogin {
  std::string host_name;
  std::string port;
  std::string user;
  std::string address_family;  // "any", "inet" or "inet6"
  std::optional<int> connect_timeout_s;
  std::vector<std::string> identity_files;
  std::string agent_socket;         // empty: no agent
  bool takes_any_agent_key = true;  // or only those of `identity_files`
  int least_rsa_bits = 0;
  std::string key_algorithms;  // comma-separated; those that the user's keys may have
  bool may_use_kerberos = false;
  bool may_ask_password = false;  // or a one-time code
  std::vector<std::string> known_hosts_files;
  // For such a file, what ssh-keygen has found in it of this host.
  std::map<std::string, std::string> looked_up;
  // Comma-separated, in the user's order.
  std::string key_exchanges;
  std::string host_key_algorithms;
  std::string ciphers;
  std::string macs;

  // As known_hosts has it.
  std::string known_name() const {
    return port == "22" ? host_name : "[" + host_name + "]:" + port;
  }
};

// The functions below read the output of `ssh -G HOST`.

// Nothing if the settings ask for more than libssh2 does. `home` stands for '~'. `environment` is
// the one that ssh would have.
std::optional<PlainLogin> plain_login(std::string_view text, const std::string& home,
                                      const Environment& environment);

// Whether ssh may leave a master connection in the background.
bool master_persists(std::string_view text);

// Whether ssh may start a master connection that ends with its own session.
bool master_ends_with_session(std::string_view text);

// The arguments with which ssh logs in to the jump host that is nearest to the host. None if there
// is no jump host, or if ProxyJump has a token such as %h, which only ssh can expand.
std::vector<std::string> jump_login(std::string_view text);

// The options that make ssh carry the link unchanged, keep it up for `host_timeout`, and report a
// failure in its usual words. It names no setting that this version of ssh lacks.
std::vector<std::string> link_options(std::string_view text,
                                      std::chrono::milliseconds host_timeout);

}  // namespace platoon::launcher
