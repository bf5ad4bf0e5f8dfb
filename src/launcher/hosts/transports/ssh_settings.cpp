#include "launcher/hosts/transports/ssh_settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

using Settings = std::multimap<std::string, std::string>;

// For libssh2, each must be absent or have this value.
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
    {"gssapikeyexchange", "no"},
    {"hostbasedauthentication", "no"},
    {"hostkeyalias", "none"},
    {"knownhostscommand", "none"},
    {"localcommand", "none"},
    {"pkcs11provider", "none"},
    {"preferredauthentications", "publickey"},
    {"proxycommand", "none"},
    {"proxyjump", "none"},
    {"pubkeyauthentication", "yes"},
    {"revokedhostkeys", "none"},
    {"setenv", "none"},
};

// The values that ssh gets, whatever the user has configured for their own sessions.
constexpr std::pair<const char*, const char*> kLinkValues[] = {
    // These would take the link's streams away, or close them.
    {"channeltimeout", "none"},
    {"forkafterauthentication", "no"},
    {"permitlocalcommand", "no"},
    {"sessiontype", "default"},
    {"stdinnull", "no"},
    // Only one session can hold a forwarding or a tunnel.
    {"clearallforwardings", "yes"},
    {"tunnel", "no"},
    // These would hide the reason for a failure, or bury it. Below VERBOSE, a new ssh does not say
    // whether the server hung up before the login or during it.
    {"loglevel", "VERBOSE"},
    {"logverbose", "none"},
    {"visualhostkey", "no"},
    {"warnweakcrypto", "no"},
};

Settings parse_settings(std::string_view text) {
  Settings settings;
  for (const std::string& line : split(text, '\n')) {
    const std::size_t space = line.find(' ');
    if (space != std::string::npos) settings.emplace(line.substr(0, space), line.substr(space + 1));
  }
  return settings;
}

// Empty if it is absent. ssh prints booleans in more than one way.
std::string setting_of(const Settings& settings, const char* key) {
  const auto found = settings.find(key);
  if (found == settings.end()) return "";
  return found->second == "true" ? "yes" : found->second == "false" ? "no" : found->second;
}

bool departs_from(const Settings& settings, const std::pair<const char*, const char*>& wanted) {
  const std::string value = setting_of(settings, wanted.first);
  return !value.empty() && value != wanted.second;
}

bool is_plain(const Settings& settings) {
  return std::ranges::none_of(kPlainValues,
                              [&](const auto& plain) { return departs_from(settings, plain); });
}

std::string agent_socket_of(const Settings& settings, const Environment& environment) {
  const std::string agent = setting_of(settings, "identityagent");
  if (agent.empty() || agent == "SSH_AUTH_SOCK") return value_of(environment, "SSH_AUTH_SOCK");
  return agent == "none" ? "" : agent;
}

bool has_kerberos_ticket(const Settings& settings, const Environment& environment) {
  return setting_of(settings, "gssapiauthentication") == "yes" &&
         (environment.contains("KRB5CCNAME") ||
          ::access(fmt::format("/tmp/krb5cc_{}", ::getuid()).c_str(), F_OK) == 0);
}

bool may_ask_password(const Settings& settings) {
  return setting_of(settings, "batchmode") != "yes" &&
         (setting_of(settings, "passwordauthentication") != "no" ||
          setting_of(settings, "kbdinteractiveauthentication") != "no");
}

// Whether ssh would first replace a token, a variable or another user's home in it.
bool needs_expansion(const std::string& path) {
  return path.starts_with('~') || path.find_first_of("%$") != std::string::npos;
}

}  // namespace

std::optional<PlainLogin> plain_login(std::string_view text, const std::string& home,
                                      const Environment& environment) {
  const Settings settings = parse_settings(text);
  if (!is_plain(settings) || has_kerberos_ticket(settings, environment)) return std::nullopt;

  PlainLogin login{
      .host_name = setting_of(settings, "hostname"),
      .port = setting_of(settings, "port"),
      .user = setting_of(settings, "user"),
      .address_family = setting_of(settings, "addressfamily"),
      .connect_timeout_s = parse_number<int>(setting_of(settings, "connecttimeout")),
      .takes_any_agent_key = setting_of(settings, "identitiesonly") != "yes",
      .least_rsa_bits = parse_number<int>(setting_of(settings, "requiredrsasize")).value_or(1024),
      // Before OpenSSH 8.5 the setting had the second name.
      .key_algorithms = setting_of(settings, "pubkeyacceptedalgorithms") +
                        setting_of(settings, "pubkeyacceptedkeytypes"),
      .may_use_kerberos = setting_of(settings, "gssapiauthentication") == "yes",
      .may_ask_password = may_ask_password(settings),
      .key_exchanges = setting_of(settings, "kexalgorithms"),
      .host_key_algorithms = setting_of(settings, "hostkeyalgorithms"),
      .ciphers = setting_of(settings, "ciphers"),
      .macs = setting_of(settings, "macs")};
  const auto expand = [&](const std::string& path) {
    return path.starts_with("~/") ? home + path.substr(1) : path;
  };
  login.agent_socket = expand(agent_socket_of(settings, environment));
  if (needs_expansion(login.agent_socket)) return std::nullopt;
  for (const auto& [key, value] : settings) {
    if (key == "identityfile") login.identity_files.push_back(expand(value));
    if (key != "userknownhostsfile" && key != "globalknownhostsfile") continue;
    for (const std::string& path : split(value, ' ')) {
      login.known_hosts_files.push_back(expand(path));
      // A path with a space or a % token cannot be resolved here, and a revocation in that file
      // would be missed.
      const std::string& file = login.known_hosts_files.back();
      if (!file.starts_with('/') || needs_expansion(file)) return std::nullopt;
    }
  }
  if (login.host_name.empty() || login.port.empty() || login.user.empty()) return std::nullopt;
  if (std::ranges::any_of(login.identity_files, needs_expansion)) return std::nullopt;
  return login;
}

bool master_persists(std::string_view text) {
  const Settings settings = parse_settings(text);
  return settings.contains("controlpath") && setting_of(settings, "controlpersist") != "no";
}

std::vector<std::string> jump_login(std::string_view text) {
  const std::string jumps = setting_of(parse_settings(text), "proxyjump");
  if (jumps.empty() || jumps == "none" || jumps.find('%') != std::string::npos) return {};
  // Each is [USER@]HOST[:PORT], with an address in brackets.
  std::vector<std::string> earlier = split(jumps, ',');
  std::string nearest = earlier.back();
  earlier.pop_back();
  std::vector<std::string> login;
  if (!earlier.empty()) login = {"-J", join(earlier, ",")};
  if (const auto at = nearest.find_last_of(":]@"); at != nearest.npos && nearest[at] == ':') {
    login.insert(login.end(), {"-p", nearest.substr(at + 1)});
    nearest.erase(at);
  }
  std::erase_if(nearest, [](char c) { return c == '[' || c == ']'; });
  login.insert(login.end(), {"--", nearest});
  return login;
}

bool master_ends_with_session(std::string_view text) {
  const Settings settings = parse_settings(text);
  return settings.contains("controlpath") && setting_of(settings, "controlmaster") != "no" &&
         !master_persists(text);
}

std::vector<std::string> link_options(std::string_view text,
                                      std::chrono::milliseconds host_timeout) {
  const Settings settings = parse_settings(text);
  std::vector<std::string> options;
  const auto set = [&](const char* key, const auto& value) {
    options.insert(options.end(), {"-o", fmt::format("{}={}", key, value)});
  };
  for (const auto& wanted : kLinkValues) {
    if (departs_from(settings, wanted)) set(wanted.first, wanted.second);
  }
  // A control master without ControlPersist would end with the job, and cut off the other sessions
  // that share it.
  if (!master_persists(text)) set("controlmaster", "no");

  const auto number = [&](const char* key) {
    return parse_number<std::int64_t>(setting_of(settings, key)).value_or(0);
  };
  if (const std::int64_t interval_s = number("serveraliveinterval"); interval_s > 0) {
    const std::int64_t needed = host_timeout / std::chrono::seconds(interval_s) + 1;
    if (number("serveralivecountmax") < needed) set("serveralivecountmax", needed);
  }
  return options;
}

}  // namespace platoon::launcher
