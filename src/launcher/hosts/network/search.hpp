#pragma once

// Chooses the network over which a job's hosts reach each other, from the results of probes. It
// does no I/O and resolves no name, since a host's own name often resolves to loopback.
//
// The search tracks the best network that no probe has ruled out, and is settled when all probes on
// that network have succeeded. So it never waits for a dead network that is no better.

#include <optional>
#include <string>
#include <vector>

#include "base/interfaces.hpp"

namespace platoon::launcher {

struct HostNetwork {
  bool is_local = false;
  std::vector<Interface> interfaces;
  std::string ssh_connection;  // the login's SSH_CONNECTION: "CLIENT PORT SERVER PORT"
};

struct NetworkChoice {
  Interface interface;           // where the job's other hosts reach this one
  std::string launcher_address;  // where this host reaches the launcher; empty if it does not
};

class NetworkSearch {
 public:
  static constexpr int kLauncher = -1;
  static constexpr int kAllPairsUpTo = 32;

  struct Path {
    int from = 0;
    int to = 0;  // or kLauncher
    Interface target;
    std::optional<std::string> fault;  // nothing until it is tried, and empty if it works
  };

  // `wanted` is the value of --network.
  NetworkSearch(std::vector<HostNetwork> hosts, const std::vector<Interface>& launcher,
                const std::string& wanted);

  const std::vector<Path>& paths() const { return paths_; }
  void record(std::size_t path, std::string fault);

  // Whether `host` has no address that all its peers reach.
  bool is_unreachable(int host) const;
  std::optional<int> unreachable_host() const { return unreachable_; }
  // For each address of `host`, the first path on which it was not reached.
  std::vector<Path> failed_paths(int host) const;

  bool hosts_are_settled() const { return unreachable_ || untried_on_best_ == 0; }
  // Whether every host has either reached the launcher or tried all its paths there.
  bool launcher_is_settled() const;
  bool all_are_tried() const { return untried_ == 0; }

  // The choice for each host. For an unreachable host it is a guess.
  std::vector<NetworkChoice> choices() const;

 private:
  struct Candidate {
    Interface interface;
    bool carries_ssh = false;
    bool is_guess = false;  // the host has no usable address; never probed
    int untried = 0;
    std::optional<std::size_t> failed_path;

    bool is_ruled_out() const { return is_guess || failed_path; }
  };
  using Assignment = std::vector<const Candidate*>;

  void list_candidates(const std::string& wanted);
  void list_paths(const std::vector<Interface>& launcher);
  void choose_best();
  Assignment assign_around(const Interface& anchor) const;

  std::vector<HostNetwork> hosts_;
  std::vector<std::vector<Candidate>> candidates_;  // by host; none empty, and fixed once listed
  std::vector<Path> paths_;
  std::vector<int> candidate_of_;  // by path: its place among those of `to`
  std::vector<Interface> best_;    // by host
  std::optional<int> unreachable_;
  int untried_on_best_ = 0;
  std::size_t untried_ = 0;
};

}  // namespace platoon::launcher
