#include "config/hosts/own_names.hpp"

#include <netdb.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <sstream>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "config/context.hpp"
#include "config/limits.hpp"

namespace platoon::config {
namespace {

std::vector<std::string> addresses_of(const std::string& name, bool may_look_up) {
  const addrinfo hints{.ai_flags = may_look_up ? 0 : AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (::getaddrinfo(name.c_str(), nullptr, &hints, &first) != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::vector<std::string> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    char text[NI_MAXHOST];
    if (::getnameinfo(entry->ai_addr, entry->ai_addrlen, text, sizeof text, nullptr, 0,
                      NI_NUMERICHOST) == 0) {
      addresses.emplace_back(text);
    }
  }
  return addresses;
}

}  // namespace

bool OwnNames::contains(const std::string& name) {
  if (!interfaces_) read_machine();
  const auto [answer, is_new] = answers_.try_emplace(name);
  if (is_new) answer->second = leads_here(name) && !ssh_leads_elsewhere(name);
  return answer->second;
}

std::optional<bool> OwnNames::resolves_here(const std::string& name) {
  if (!interfaces_) read_machine();
  const std::vector<std::string> addresses = addresses_of(name, /*may_look_up=*/true);
  if (addresses.empty()) return std::nullopt;
  return std::ranges::any_of(
      addresses, [this](const std::string& address) { return is_own_address(address); });
}

void OwnNames::read_machine() {
  interfaces_ = list_interfaces();
  for (const std::string& line : nonblank_lines(read_file_or_empty("/etc/hosts", kMaxFileBytes))) {
    std::istringstream words(line.substr(0, line.find('#')));
    std::string word;
    if (!(words >> word) || !is_own_address(word)) continue;
    while (words >> word) aliases_.insert(to_lower(word));
  }
}

bool OwnNames::is_own_address(const std::string& address) const {
  return Interface{.address = address}.is_loopback() ||
         std::ranges::find(*interfaces_, address, &Interface::address) != interfaces_->end();
}

// As gpu1.lab.test and gpu1-ib resemble gpu1, and gpu10 does not.
bool OwnNames::resembles_host_name(const std::string& name) const {
  const std::string stem = to_lower(host_name_.substr(0, host_name_.find('.')));
  return name.starts_with(stem) && !is_digits(name.substr(stem.size(), 1));
}

// Only likely names are looked up. Asking DNS about every host, one after another, would delay each
// launch.
bool OwnNames::leads_here(const std::string& name) const {
  const std::vector<std::string> addresses =
      addresses_of(name, aliases_.contains(name) || resembles_host_name(name));
  return !addresses.empty() && std::ranges::all_of(addresses, [this](const std::string& address) {
    return is_own_address(address);
  });
}

// The user's SSH settings may turn the name into a container's port, a tunnel or another account.
bool OwnNames::ssh_leads_elsewhere(const std::string& name) const {
  const passwd* account = ::getpwuid(::geteuid());
  const auto leads_elsewhere = [&](const std::string& line) {
    const std::string key = line.substr(0, line.find(' '));
    const std::string value(trim(line.substr(key.size())));
    if (key == "hostname") return !leads_here(to_lower(value));
    if (key == "port") return value != "22";
    if (key == "user") return account != nullptr && value != account->pw_name;
    return (key == "proxyjump" || key == "proxycommand") && value != "none";
  };
  return std::ranges::any_of(
      nonblank_lines(tool_output({"ssh", "-G", "--", name}, environment_).value_or("")),
      leads_elsewhere);
}

}  // namespace platoon::config
