#include "config/hosts/host_list.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/device_list.hpp"
#include "config/limits.hpp"
#include "config/messages.hpp"

namespace platoon::config {
namespace {

constexpr std::string_view kScheme = "ssh://";
constexpr std::size_t kNone = std::string_view::npos;

std::optional<in6_addr> parse_ipv6(std::string_view text) {
  const std::size_t zone = text.find('%');
  if (zone != kNone && !is_name(text.substr(zone + 1), "._-")) return std::nullopt;
  in6_addr address{};
  const std::string digits(text.substr(0, zone));
  // inet_pton would stop at a NUL, and let anything follow it.
  if (!is_name(digits, ":.")) return std::nullopt;
  if (inet_pton(AF_INET6, digits.c_str(), &address) != 1) return std::nullopt;
  return address;
}

bool is_loopback(const std::string& name) {
  if (in_addr address{}; inet_pton(AF_INET, name.c_str(), &address) == 1) {
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  const std::optional<in6_addr> address = parse_ipv6(name);
  return address && IN6_IS_ADDR_LOOPBACK(&*address);
}

// Our name with a domain added may be another host, so only its address can tell.
bool names_this_machine(const std::string& name, const LaunchContext& context) {
  const std::string lower = to_lower(name);
  const std::string full = to_lower(context.host_name);
  return lower == "localhost" || lower == full || lower == full.substr(0, full.find('.')) ||
         is_loopback(lower) || (context.is_own_name && context.is_own_name(lower));
}

void check_name(const std::string& name, const Word& word) {
  if (name.starts_with('-')) reject(word, "is not a host: ssh would read it as an option");
  if (name == "=") reject(word, "is not a host; an indented line goes on with the list above it");
  if (is_digits(name)) reject(word, "is a number, not a host; write a count of workers as name:4");
  if (!is_name(name, "._-") || name.starts_with('.')) {
    reject(word, fmt::format("is not a host; write [user@]name[:workers], with a name of letters, "
                             "digits, '.', '_' and '-'{}",
                             non_ascii_note(word.text)));
  }
}

std::vector<std::string> parse_names(std::string_view text, const Word& word,
                                     Allowance& allowance) {
  if (text.find(':') == kNone) {
    std::vector<std::string> names = expand_ranges(text, word, allowance);
    for (const std::string& name : names) check_name(name, word);
    return names;
  }
  if (!text.starts_with('[') || !text.ends_with(']') || text.size() > kMaxNameBytes ||
      !parse_ipv6(text.substr(1, text.size() - 2))) {
    reject(word,
           "is not a host; write name:workers, ssh://name:port, or an IPv6 address in brackets, "
           "such as [2001:db8::1]");
  }
  allowance.take(1, word);
  return {std::string(text.substr(1, text.size() - 2))};
}

int parse_own_count(std::string_view text, const Word& word) {
  const int count = parse_number<int>(text).value_or(0);
  if (count < 1 || count > kMaxWorkersPerHost) {
    reject(word,
           fmt::format("needs a count of workers from 1 to {} after the colon, or devices as in "
                       "name:cuda[0,1]; for a port, write ssh://name:port",
                       kMaxWorkersPerHost));
  }
  return count;
}

// The colon after the name. Both an IPv6 address and a device such as cuda:1 hold others.
std::size_t colon_after_name(std::string_view text) {
  if (text.starts_with('[') && text.find(':') < text.find(']'))
    return text.find(':', text.find(']'));
  const std::size_t colon = text.find(':');
  // An IPv6 address without its brackets is left whole, for parse_names to explain.
  return colon != kNone && parse_ipv6(text) ? kNone : colon;
}

// Reads the count or the devices that follow the colon.
void read_workers(std::string_view text, const Word& word, Host& host) {
  if (!is_name(text.substr(0, 1), "") || is_digits(text.substr(0, 1))) {
    host.workers = {parse_own_count(text, word), word.source};
  } else {
    const std::string where = fmt::format("{}: in {}", word.where(), quote(word.text));
    host.devices = {parse_devices({{std::string(text), where}}), word.source};
  }
}

}  // namespace

std::string parse_user(std::string_view text, const Word& word) {
  if (!is_name(text, "._-@") || text.starts_with('-') || text.size() > kMaxNameBytes) {
    reject(word,
           "has a malformed user name; use letters, digits, '.', '_', '@' and, after the start, "
           "'-', or set the user in ~/.ssh/config");
  }
  return std::string(text);
}

int parse_port(std::string_view text, const Word& word) {
  const int port = parse_number<std::uint16_t>(text).value_or(0);
  if (port == 0) reject(word, "needs a port from 1 to 65535");
  return port;
}

std::vector<Host> parse_hosts(const Word& word, Allowance& allowance) {
  check_is_one_entry(word);
  std::string_view text = word.text;
  const bool is_url = to_lower(text.substr(0, kScheme.size())) == kScheme;
  if (is_url) text.remove_prefix(kScheme.size());

  Host host;
  host.source = word.source;
  if (const std::size_t at = text.rfind('@'); at != kNone) {
    host.user = parse_user(text.substr(0, at), word);
    text.remove_prefix(at + 1);
  }
  const std::size_t colon = colon_after_name(text);
  std::vector<std::string> names = parse_names(text.substr(0, colon), word, allowance);
  if (colon != kNone && is_url) {
    host.port = parse_port(text.substr(colon + 1), word);
  } else if (colon != kNone) {
    read_workers(text.substr(colon + 1), word, host);
  }
  if (host.devices.value) {
    Allowance(kMaxWorkers, "workers in a job")
        .require(names.size() * host.devices.value->size(), word);
  }

  std::vector<Host> hosts(names.size(), host);
  for (std::size_t i = 0; i < names.size(); ++i) hosts[i].name = std::move(names[i]);
  return hosts;
}

void recognise_local(Host& host, const LaunchContext& context) {
  host.is_local = host.user.empty() && host.port == 0 && names_this_machine(host.name, context);
  if (host.is_local) host.name = context.host_name;
}

bool add_devices(Host& host, const Host& again, const Word& word) {
  if (!host.devices.value || !again.devices.value || host.user != again.user) return false;
  std::vector<Device>& devices = *host.devices.value;
  devices.insert(devices.end(), again.devices.value->begin(), again.devices.value->end());
  Allowance(kMaxWorkersPerHost, "workers on a host").require(devices.size(), word);
  return true;
}

// Ports tell hosts apart, since forwarded ports of one address lead to different machines.
std::string identity(const Host& host) {
  return to_lower(host.port == 0 ? host.name : fmt::format("{} {}", host.name, host.port));
}

HostIndex::HostIndex(const std::vector<Host>& hosts, const LaunchContext& context)
    : context_(context), allowance_(kMaxListEntries, "hosts named") {
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    positions_.emplace(to_lower(hosts[i].name), i);
    if (hosts[i].port != 0) positions_.emplace(identity(hosts[i]), i);
  }
}

std::vector<std::size_t> HostIndex::find(const Word& word) {
  std::vector<Host> wanted = parse_hosts(word, allowance_);
  if (wanted.front().devices.value) reject(word, "names devices, but only whole hosts go here");
  return positions_of(std::move(wanted));
}

std::vector<std::size_t> HostIndex::find_key(const Word& key) {
  const bool is_plain = key.text.find_first_of("[@:") == kNone && non_ascii_note(key.text).empty();
  if (!is_plain) return find(key);
  return positions_of({Host{key.text}});
}

std::vector<std::size_t> HostIndex::positions_of(std::vector<Host> wanted) const {
  std::vector<std::size_t> found;
  const auto collect = [&](const Host& host) {
    const auto [first, last] = positions_.equal_range(identity(host));
    std::for_each(first, last, [&](const auto& entry) { found.push_back(entry.second); });
  };
  for (Host& host : wanted) {
    collect(host);
    recognise_local(host, context_);
    if (host.is_local) collect(host);
  }
  return found;
}

}  // namespace platoon::config
