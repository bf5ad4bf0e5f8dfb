#include "launcher/hosts/transports/ssh_settings.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

using Settings = std::multimap<std::string, std::string>;

// Each must be absent or have this value. ssh has printed booleans in more than one way.
constexpr std::pair<const char*, const char*> kPlainValues[] = {
    {"bindaddress", "none"},
    {"bindinterface", "none"},
    {"certificatefile", "none"},
    {"checkhostip", "no"},
    {"compression", "no"},
    {"connectionattempts", "1"},
    {"controlpath", "none"},
    {"forwardagent", "no"},
    {"forwardx11", "no"},
    {"gssapidelegatecredentials", "no"},
    {"hostkeyalias", "none"},
    {"knownhostscommand", "none"},
    {"localcommand", "none"},
    {"preferredauthentications", "publickey"},
    {"proxycommand", "none"},
    {"proxyjump", "none"},
    {"pubkeyauthentication", "yes"},
    {"revokedhostkeys", "none"},
    {"setenv", "none"},
};

std::string setting_of(const Settings& settings, const char* key) {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : found->second;
}

bool is_plain(const Settings& settings) {
  return std::all_of(std::begin(kPlainValues), std::end(kPlainValues), [&](const auto& plain) {
    const std::string value = setting_of(settings, plain.first);
    const std::string normal = value == "true" ? "yes" : value == "false" ? "no" : value;
    return normal.empty() || normal == plain.second;
  });
}

}  // namespace

std::optional<PlainLogin> plain_login(std::string_view text, const std::string& home) {
  Settings settings;
  for (const std::string& line : split(text, '\n')) {
    const std::size_t space = line.find(' ');
    if (space != std::string::npos) settings.emplace(line.substr(0, space), line.substr(space + 1));
  }
  if (!is_plain(settings)) return std::nullopt;

  PlainLogin login{.host_name = setting_of(settings, "hostname"),
                   .port = setting_of(settings, "port"),
                   .user = setting_of(settings, "user"),
                   .address_family = setting_of(settings, "addressfamily"),
                   .connect_timeout_s = parse_number<int>(setting_of(settings, "connecttimeout")),
                   .key_exchanges = setting_of(settings, "kexalgorithms"),
                   .host_key_algorithms = setting_of(settings, "hostkeyalgorithms"),
                   .ciphers = setting_of(settings, "ciphers"),
                   .macs = setting_of(settings, "macs")};
  const auto expand = [&](const std::string& path) {
    return path.starts_with("~/") ? home + path.substr(1) : path;
  };
  for (const auto& [key, value] : settings) {
    if (key == "identityfile") login.identity_files.push_back(expand(value));
    if (key != "userknownhostsfile" && key != "globalknownhostsfile") continue;
    for (const std::string& path : split(value, ' ')) {
      login.known_hosts_files.push_back(expand(path));
      // A path with a space or a % token cannot be resolved here, and a revocation in that file
      // would be missed.
      const std::string& file = login.known_hosts_files.back();
      if (!file.starts_with('/') || file.find('%') != std::string::npos) return std::nullopt;
    }
  }
  if (login.host_name.empty() || login.port.empty() || login.user.empty()) return std::nullopt;
  return login;
}

}  // namespace platoon::launcher
