#include "base/fd.hpp"
#include "config/error.hpp"
#include "config/hosts/host_list.hpp"
#include "config/hosts/hostfile.hpp"
#include "config/limits.hpp"
#include "fuzz/targets.hpp"

namespace platoon::fuzz {
namespace {

// Names become arguments of ssh, and folders of logs.
void check(const std::vector<config::Host>& hosts) {
  require(std::ssize(hosts) <= config::kMaxHosts);
  constexpr std::string_view kUnsafe{"/ \t\r\n'\"`;|&<>()*\0", 17};
  for (const config::Host& host : hosts) {
    require(!host.name.empty() && host.name != "." && host.name != "..");
    for (const std::string& word : {host.name, host.user}) {
      require(!word.starts_with('-') && word.find_first_of(kUnsafe) == std::string::npos);
    }
    require(host.port >= 0 && host.port <= 65535);
    const int workers = host.workers.value.value_or(1);
    require(workers >= 1 && workers <= config::kMaxWorkersPerHost);
  }
}

void read_as_list(std::string_view input) {
  config::Allowance allowance(config::kMaxHosts, "hosts");
  for (const config::Word& word : config::split_list({std::string(input), "list"})) {
    check(config::parse_hosts(word, allowance));
  }
}

void read_as_file(std::string_view input) {
  const Fd file = make_shared_memory(0);
  require(write_all(file.get(), input));
  const config::Word path{"/proc/self/fd/" + std::to_string(file.get()), "file"};
  check(config::read_hostfile(path, {.working_folder = "/", .host_name = "head"}));
}

void run_hosts(std::string_view input) {
  for (const auto read : {read_as_list, read_as_file}) {
    try {
      read(input);
    } catch (const config::Error& error) {
      require(*error.what() != '\0');
    }
  }
}

std::vector<std::string> hosts_examples() {
  return {"ada@n[01-03,7]:2, [fd00::1] m:cuda[0,1] ssh://ada@gate:2222 'r[1-2]n[8-10]' # more",
          "\xef\xbb\xbfn1 slots=4 max_slots=8\r\nn2:2 # two\nn3\nn3\n"};
}

}  // namespace

Target hosts_target() { return {run_hosts, hosts_examples}; }

}  // namespace platoon::fuzz
