#include "launcher/hosts/transports/libssh2_keys.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxKnownHostsBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxKeyBytes = 16384;

std::string read_if_there(const std::string& path, std::size_t limit) {
  return ::access(path.c_str(), R_OK) == 0 ? read_file(path, limit) : "";
}

// The algorithms that libssh2 uses as ssh does. Its version 1.10 signs with RSA by SHA-1 alone, and
// none knows hardware keys or RequiredRSASize.
constexpr std::pair<std::string_view, int> kKeyAlgorithms[] = {
    {"ssh-ed25519", LIBSSH2_KNOWNHOST_KEY_ED25519},
    {"ecdsa-sha2-nistp256", LIBSSH2_KNOWNHOST_KEY_ECDSA_256},
    {"ecdsa-sha2-nistp384", LIBSSH2_KNOWNHOST_KEY_ECDSA_384},
    {"ecdsa-sha2-nistp521", LIBSSH2_KNOWNHOST_KEY_ECDSA_521},
};

// libssh2's number for one of those; 0 for any other.
int key_type_of(std::string_view algorithm) {
  const auto* found =
      std::ranges::find(kKeyAlgorithms, algorithm, &std::pair<std::string_view, int>::first);
  return found == std::end(kKeyAlgorithms) ? 0 : found->second;
}

bool is_there(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

// It skips line ends and padding.
std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t bits = 0;
  int count = 0;
  for (const char digit : text) {
    const std::size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) continue;
    bits = bits << 6 | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

// Takes a string of the SSH protocol off the front: a 32-bit length, high byte first, and the
// bytes.
std::string_view take_ssh_string(std::string_view& bytes) {
  if (bytes.size() < 4) return {};
  std::size_t length = 0;
  for (const char byte : bytes.substr(0, 4))
    length = length << 8 | static_cast<unsigned char>(byte);
  const std::string_view text = bytes.substr(4, length);
  bytes.remove_prefix(4 + text.size());
  return text;
}

// The public half of a private key in OpenSSH's format. Empty if it has a passphrase, or any other
// form: ssh refuses Windows line ends and a missing last one, which libssh2 would take.
std::string public_half_of(const std::string& file) {
  using namespace std::string_view_literals;
  constexpr auto kBegin = "-----BEGIN OPENSSH PRIVATE KEY-----\n"sv;
  constexpr auto kEnd = "\n-----END OPENSSH PRIVATE KEY-----\n"sv;
  constexpr auto kOneKeyNoCipher = "openssh-key-v1\0\0\0\0\4none\0\0\0\4none\0\0\0\0\0\0\0\1"sv;
  if (!file.starts_with(kBegin) || file.find(kEnd) == std::string::npos) return "";
  const std::string bytes = from_base64(std::string_view(file).substr(kBegin.size()));
  if (!bytes.starts_with(kOneKeyNoCipher)) return "";
  std::string_view rest = std::string_view(bytes).substr(kOneKeyNoCipher.size());
  return std::string(take_ssh_string(rest));
}

bool is_usable_key(const std::string& path, const PlainLogin& login) {
  struct stat info {};
  if (::stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return false;
  if (info.st_uid == ::getuid() && (info.st_mode & (S_IRWXG | S_IRWXO)) != 0) return false;
  const std::string public_half = public_half_of(read_if_there(path, kMaxKeyBytes));
  std::string_view fields = public_half;
  const std::string algorithm(take_ssh_string(fields));
  if (key_type_of(algorithm) == 0 ||
      std::ranges::count(split(login.key_algorithms, ','), algorithm) == 0) {
    return false;
  }
  // ssh offers the key in the .pub file, and fails if that belongs to another.
  if (!is_there(path + ".pub")) return true;
  const auto words = split(trim(read_if_there(path + ".pub", kMaxKeyBytes)), ' ');
  return words.size() >= 2 && from_base64(words[1]) == public_half;
}

}  // namespace

std::vector<std::string> usable_keys(const PlainLogin& login) {
  std::vector<std::string> keys;
  for (const std::string& path : login.identity_files) {
    if (is_there(path + "-cert.pub")) return {};
    // With only the public half there, ssh asks an agent.
    if (!is_there(path) && !is_there(path + ".pub")) continue;
    if (!is_usable_key(path, login)) return {};
    keys.push_back(path);
  }
  return keys;
}

KnownHost::KnownHost(LIBSSH2_SESSION* session, const PlainLogin& login)
    : name_(login.port == "22" ? login.host_name
                               : fmt::format("[{}]:{}", login.host_name, login.port)),
      entries_(libssh2_knownhost_init(session), libssh2_knownhost_free) {
  read_files(login);
}

std::string KnownHost::key_algorithms(const PlainLogin& login) const {
  std::vector<std::string> algorithms = split(login.host_key_algorithms, ',');
  std::erase_if(algorithms, [this](const std::string& algorithm) {
    // A dummy key gives a mismatch exactly when the host has an entry of that type.
    const int type = key_type_of(algorithm);
    return type == 0 || look_up("?", type) != LIBSSH2_KNOWNHOST_CHECK_MISMATCH;
  });
  return join(algorithms, ",");
}

bool KnownHost::has_key(std::string_view key) const {
  return look_up(key, 0) == LIBSSH2_KNOWNHOST_CHECK_MATCH;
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

int KnownHost::look_up(std::string_view key, int type) const {
  return libssh2_knownhost_check(entries_.get(), name_.c_str(), key.data(), key.size(),
                                 LIBSSH2_KNOWNHOST_TYPE_PLAIN | LIBSSH2_KNOWNHOST_KEYENC_RAW | type,
                                 nullptr);
}

}  // namespace platoon::launcher
