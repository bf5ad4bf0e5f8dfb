#pragma once

// Tells whether a name or address in a list of hosts is another name for the launcher's machine.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/environment.hpp"
#include "base/interfaces.hpp"

namespace platoon::config {

// It reads nothing until it is asked, so a job that names no host does not pay for it.
class OwnNames {
 public:
  OwnNames(std::string host_name, Environment environment)
      : host_name_(std::move(host_name)), environment_(std::move(environment)) {}

  // `name` is in lower case.
  bool contains(const std::string& name);
  // Whether any address of `name` is this machine's, wherever SSH would lead. Nothing if it has
  // none.
  std::optional<bool> resolves_here(const std::string& name);

 private:
  void read_machine();
  bool is_own_address(const std::string& address) const;
  bool resembles_host_name(const std::string& name) const;
  bool leads_here(const std::string& name) const;
  bool ssh_leads_elsewhere(const std::string& name) const;

  std::string host_name_;
  Environment environment_;
  std::optional<std::vector<Interface>> interfaces_;
  std::set<std::string> aliases_;  // the names that /etc/hosts gives to this machine's addresses
  std::map<std::string, bool> answers_;
};

}  // namespace platoon::config
