#pragma once

// Reads a host's SSH settings, to decide whether libssh2 can log in or the system's ssh is needed.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace platoon::launcher {

// A login that needs nothing but a direct connection, a known host key and a key file.
struct PlainLogin {
  std::string host_name;
  std::string port;
  std::string user;
  std::string address_family;  // "any", "inet" or "inet6"
  std::optional<int> connect_timeout_s;
  std::vector<std::string> identity_files;
  std::vector<std::string> known_hosts_files;
  // Comma-separated, in the user's order.
  std::string key_exchanges;
  std::string host_key_algorithms;
  std::string ciphers;
  std::string macs;
};

// Reads the output of `ssh -G HOST`. Nothing if the settings ask for more than libssh2 does.
// `home` stands for '~'.
std::optional<PlainLogin> plain_login(std::string_view text, const std::string& home);

}  // namespace platoon::launcher
