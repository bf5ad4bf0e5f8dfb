#include "launcher/hosts/transports/libssh2_keys.hpp"

#include <unistd.h>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxKnownHostsBytes = std::size_t{16} << 20;

std::string read_if_there(const std::string& path, std::size_t limit) {
  return ::access(path.c_str(), R_OK) == 0 ? read_file(path, limit) : "";
}

bool has_passphrase(const std::string& key) {
  // In base64, the name of OpenSSH's format and then that of its cipher, "none".
  constexpr std::string_view kFormat = "b3BlbnNzaC1rZXktdjEA";
  const std::size_t at = key.find(kFormat);
  return at == std::string::npos ? key.find("ENCRYPTED") != std::string::npos
                                 : !key.substr(at + kFormat.size()).starts_with("AAAABG5vbmU");
}

}  // namespace

// libssh2 1.10 signs with RSA by SHA-1 alone, which servers refuse, and knows no hardware keys.
// Trying them would cost a handshake, and a failed login in the server's log.
std::vector<std::string> usable_keys(const PlainLogin& login) {
  std::vector<std::string> keys;
  for (const std::string& path : login.identity_files) {
    const std::string type = read_if_there(path + ".pub", 16);
    const std::string head = read_if_there(path, 128);
    if (!head.empty() && !has_passphrase(head) &&
        (type.empty() || type.starts_with("ssh-ed25519") || type.starts_with("ecdsa-"))) {
      keys.push_back(path);
    }
  }
  return keys;
}

KnownHost::KnownHost(LIBSSH2_SESSION* session, const PlainLogin& login)
    : name_(login.port == "22" ? login.host_name
                               : fmt::format("[{}]:{}", login.host_name, login.port)),
      entries_(libssh2_knownhost_init(session), libssh2_knownhost_free) {
  read_files(login);
}

// A dummy key gives a mismatch exactly when the host has an entry.
bool KnownHost::is_listed() const { return look_up("?") == LIBSSH2_KNOWNHOST_CHECK_MISMATCH; }

bool KnownHost::has_key(std::string_view key) const {
  return look_up(key) == LIBSSH2_KNOWNHOST_CHECK_MATCH;
}

void KnownHost::read_files(const PlainLogin& login) {
  std::string text;
  for (const std::string& path : login.known_hosts_files) {
    text += read_if_there(path, kMaxKnownHostsBytes) + "\n";
  }
  // libssh2 ignores revocations, so if there is one, load nothing and leave the login to ssh.
  if (text.size() > kMaxKnownHostsBytes || text.find("@revoked") != std::string::npos) return;
  // Line by line, because reading a whole file stops at the first kind of key that is new to it.
  for (const std::string& line : split(text, '\n')) {
    // libssh2 would take "!name,name" for a match.
    if (line.empty() || line.find('!') != std::string::npos) continue;
    libssh2_knownhost_readline(entries_.get(), line.c_str(), line.size(),
                               LIBSSH2_KNOWNHOST_FILE_OPENSSH);
  }
}

int KnownHost::look_up(std::string_view key) const {
  return libssh2_knownhost_check(entries_.get(), name_.c_str(), key.data(), key.size(),
                                 LIBSSH2_KNOWNHOST_TYPE_PLAIN | LIBSSH2_KNOWNHOST_KEYENC_RAW,
                                 nullptr);
}

}  // namespace platoon::launcher
