#pragma once

// Parses the entries of a list of hosts, and decides which names mean the same host.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"
#include "config/ranges.hpp"
#include "config/words.hpp"

namespace platoon::config {

// The hosts that `[user@]name[:workers]`, `[user@]name:devices` or `ssh://[user@]name[:port]`
// stands for, as written. Their names and users are safe as arguments of ssh and as file names.
// Throws Error.
std::vector<Host> parse_hosts(const Word& word, Allowance& allowance);

// These throw Error, blaming `word`.
std::string parse_user(std::string_view text, const Word& word);
int parse_port(std::string_view text, const Word& word);

// Marks `host` as local, and gives it this machine's name, if it is this machine.
void recognise_local(Host& host, const LaunchContext& context);

// Gives `host` the devices of `again`, a second entry for it. False unless both name devices.
// Throws Error, blaming `word`.
bool add_devices(Host& host, const Host& again, const Word& word);

// Two hosts with the same identity are one host.
std::string identity(const Host& host);

// Whether the key of [devices], or the HOST of [env HOST], is one name and not a range or list.
inline bool is_one_name(std::string_view hosts) {
  return hosts.find_first_of("[, \t") == std::string_view::npos;
}

// Finds the hosts of a job by the names that `exclude`, [devices] and [env HOST] give them.
class HostIndex {
 public:
  HostIndex(const std::vector<Host>& hosts, const LaunchContext& context);

  // The positions of the hosts that `word` names. Throws Error.
  std::vector<std::size_t> find(const Word& word);
  // As find, for a key of [devices]. A plain name need not be a host's, since the key may exist
  // only for %(name)s to use.
  std::vector<std::size_t> find_key(const Word& key);

 private:
  std::vector<std::size_t> positions_of(std::vector<Host> wanted) const;

  const LaunchContext& context_;
  std::multimap<std::string, std::size_t> positions_;  // by name, and by identity if that differs
  Allowance allowance_;
};

}  // namespace platoon::config
