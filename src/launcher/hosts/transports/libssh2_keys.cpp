#include "launcher/hosts/transports/libssh2_keys.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxKnownHostsBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxKeyBytes = 16384;

std::string read_if_there(const std::string& path, std::size_t limit) {
  return ::access(path.c_str(), R_OK) == 0 ? read_file(path, limit) : "";
}

// The algorithms that every libssh2 uses as ssh does. None knows hardware keys or certificates.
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

struct PrivateKey {
  std::string public_half;  // empty if the file is not in OpenSSH's format
  bool has_passphrase = false;
};

// ssh refuses Windows line ends and a missing last one, which libssh2 would take.
PrivateKey read_private_key(const std::string& path) {
  using namespace std::string_view_literals;
  constexpr auto kBegin = "-----BEGIN OPENSSH PRIVATE KEY-----\n"sv;
  constexpr auto kEnd = "\n-----END OPENSSH PRIVATE KEY-----\n"sv;
  constexpr auto kMagic = "openssh-key-v1\0"sv;
  constexpr auto kOneKey = "\0\0\0\1"sv;
  struct stat info {};
  if (::stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return {};
  if (info.st_uid == ::getuid() && (info.st_mode & (S_IRWXG | S_IRWXO)) != 0) return {};
  const std::string file = read_if_there(path, kMaxKeyBytes);
  if (!file.starts_with(kBegin) || file.find(kEnd) == std::string::npos) return {};
  const std::string bytes = from_base64(std::string_view(file).substr(kBegin.size()));
  if (!bytes.starts_with(kMagic)) return {};
  std::string_view rest = std::string_view(bytes).substr(kMagic.size());
  const bool has_cipher = take_ssh_string(rest) != "none";
  take_ssh_string(rest);  // how the passphrase becomes a key
  take_ssh_string(rest);  // and with what options
  if (!rest.starts_with(kOneKey)) return {};
  rest.remove_prefix(kOneKey.size());
  return {std::string(take_ssh_string(rest)), has_cipher};
}

// What ssh offers for an identity file. It takes the .pub file's word for that.
std::string public_key_of(const std::string& path) {
  if (!path.ends_with(".pub") && !is_there(path + ".pub"))
    return read_private_key(path).public_half;
  const std::string text =
      read_if_there(path.ends_with(".pub") ? path : path + ".pub", kMaxKeyBytes);
  const auto words = split(trim(text), ' ');
  return words.size() >= 2 ? from_base64(words[1]) : "";
}

// The user's choice among RSA's signatures with SHA-2. Before 1.11.1, libssh2 has only SHA-1, which
// servers refuse, or lacks the fixes that it needs for the others.
std::string rsa_algorithms(const PlainLogin& login) {
  if (libssh2_version(0x010b01) == nullptr) return "";
  std::vector<std::string> algorithms = split(login.key_algorithms, ',');
  std::erase_if(algorithms, [](const std::string& algorithm) {
    return algorithm != "rsa-sha2-512" && algorithm != "rsa-sha2-256";
  });
  return join(algorithms, ",");
}

bool can_sign_with(std::string_view public_key, const PlainLogin& login) {
  const std::string algorithm(take_ssh_string(public_key));
  if (algorithm != "ssh-rsa") {
    return key_type_of(algorithm) != 0 &&
           std::ranges::count(split(login.key_algorithms, ','), algorithm) > 0;
  }
  take_ssh_string(public_key);  // the exponent
  const std::string_view modulus = take_ssh_string(public_key);
  if (modulus.empty() || rsa_algorithms(login).empty()) return false;
  const auto first = static_cast<unsigned char>(modulus.front());
  return 8 * std::ssize(modulus) - std::countl_zero(first) >= login.least_rsa_bits;
}

std::string_view blob_of(const libssh2_agent_publickey& key) {
  return {reinterpret_cast<const char*>(key.blob), key.blob_len};
}

bool has_pattern_or_marker(const std::string& line) {
  const std::string_view entry = trim(line);
  const std::string_view hosts = entry.substr(0, entry.find_first_of(" \t"));
  return !hosts.starts_with('#') && hosts.find_first_of("*?!@") != std::string_view::npos;
}

}  // namespace

// ssh takes the agent's keys that are also identity files, then its other keys, and then the files
// that are left.
UserKeys::UserKeys(LIBSSH2_SESSION* session, const PlainLogin& login)
    : session_(session), login_(login), agent_(libssh2_agent_init(session), libssh2_agent_free) {
  struct IdentityFile {
    std::string path;
    std::string public_key;
  };
  std::vector<IdentityFile> files;
  for (const std::string& path : login.identity_files) {
    if (is_there(path + "-cert.pub")) return;
    if (is_there(path) || is_there(path + ".pub")) files.push_back({path, public_key_of(path)});
  }
  std::vector<Key> keys;
  std::vector<Key> unlisted;
  for (libssh2_agent_publickey* key : read_agent()) {
    const bool is_listed = std::erase_if(files, [key](const IdentityFile& file) {
                             return file.public_key == blob_of(*key);
                           }) > 0;
    // A certificate is offered for a listed key too, so any such key is left to ssh.
    const bool is_certificate = blob_of(*key).find("-cert-v01@") != std::string_view::npos;
    if (!is_listed && !is_certificate && !login.takes_any_agent_key) continue;
    if (!can_sign_with(blob_of(*key), login)) return;
    (is_listed ? keys : unlisted).push_back({key});
  }
  keys.insert(keys.end(), unlisted.begin(), unlisted.end());
  const bool has_agents_key = !keys.empty();
  for (const IdentityFile& file : files) {
    const PrivateKey key = read_private_key(file.path);
    is_complete_ = !key.has_passphrase && key.public_half == file.public_key &&
                   can_sign_with(file.public_key, login);
    // The key that the user has put into an agent is far likelier than one that is not in it.
    if (!is_complete_ && !has_agents_key) return;
    if (!is_complete_) break;
    keys.push_back({.file = file.path});
  }
  keys_ = std::move(keys);
  if (const std::string rsa = rsa_algorithms(login); !rsa.empty()) {
    constexpr int kSignatureMethod = 10;  // LIBSSH2_METHOD_SIGN_ALGO, which older headers lack
    libssh2_session_method_pref(session, kSignatureMethod, rsa.c_str());
  }
}

// ssh too passes over an agent that cannot be reached.
std::vector<libssh2_agent_publickey*> UserKeys::read_agent() {
  if (!agent_ || login_.agent_socket.empty()) return {};
  libssh2_agent_set_identity_path(agent_.get(), login_.agent_socket.c_str());
  if (libssh2_agent_connect(agent_.get()) != 0) {
    // It is leaked, since libssh2 1.10 would close its socket's number a second time.
    std::ignore = agent_.release();
    return {};
  }
  if (libssh2_agent_list_identities(agent_.get()) != 0) return {};
  std::vector<libssh2_agent_publickey*> keys;
  for (libssh2_agent_publickey* key = nullptr;
       libssh2_agent_get_identity(agent_.get(), &key, key) == 0;)
    keys.push_back(key);
  return keys;
}

int UserKeys::log_in_with(const Key& key) const {
  const std::string& user = login_.user;
  if (key.of_agent != nullptr)
    return libssh2_agent_userauth(agent_.get(), user.c_str(), key.of_agent);
  return libssh2_userauth_publickey_fromfile_ex(session_, user.c_str(), user.size(), nullptr,
                                                key.file.c_str(), "");
}

KnownHost::KnownHost(LIBSSH2_SESSION* session, const PlainLogin& login)
    : name_(login.known_name()), entries_(libssh2_knownhost_init(session), libssh2_knownhost_free) {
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
  std::vector<std::string> lines;
  for (const std::string& path : login.known_hosts_files) {
    if (const auto found = login.looked_up.find(path); found != login.looked_up.end()) {
      for (const std::string& line : nonblank_lines(found->second)) {
        const std::string_view entry = trim(line);
        // With no entries, the login is left to ssh.
        if (entry.starts_with("@revoked")) return;
        const std::size_t gap = entry.find_first_of(" \t");
        // The name comes twice, since libssh2 takes a list of under three letters for a hash.
        if (!entry.starts_with('#') && !entry.starts_with('@') && gap != std::string_view::npos)
          lines.push_back(name_ + "," + name_ + std::string(entry.substr(gap)));
      }
      continue;
    }
    const std::string text = read_if_there(path, kMaxKnownHostsBytes);
    const std::vector<std::string> own = nonblank_lines(text);
    if (text.size() == kMaxKnownHostsBytes || std::ranges::any_of(own, has_pattern_or_marker)) {
      files_to_look_up_.push_back(path);
    } else {
      lines.insert(lines.end(), own.begin(), own.end());
    }
  }
  // Line by line, because reading a whole file stops at the first kind of key that is new to it.
  for (const std::string& line : lines) {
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
