#pragma once

// Reads torchrun's options for the rendezvous: how many nodes there are, and where they meet.

#include <optional>
#include <string>

#include "config/torchrun/torchrun_line.hpp"

namespace platoon::config {

struct Meeting {
  std::optional<Word> nodes;  // --nnodes, if it is given
  int min_nodes = 1;
  int max_nodes = 1;
  std::optional<int> node_rank;
  bool is_standalone = false;
  // Whether the workers meet at the address itself. Under any other back end torchrun's agents do,
  // and choose the ranks and the workers' port.
  bool is_static = true;
  std::optional<Word> address;  // a host's name or address, without brackets
  int port = 0;                 // 0: none, or any
  std::optional<bool> is_host;  // of --rdzv-conf: whether the address is this host's
  std::string run_id;           // empty: a random one

  bool has_loopback_address() const;
};

// Throws Error.
Meeting read_meeting(const TorchrunLine& line);

}  // namespace platoon::config
