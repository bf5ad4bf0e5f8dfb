#pragma once

#include <string>
#include <string_view>

namespace platoon::controller {

// In Z85.
struct KeyPair {
  std::string public_key;
  std::string secret_key;
};

// The keys of one attempt. All its workers share one pair.
struct Keys {
  // Throws std::runtime_error if libzmq cannot make any.
  Keys();

  // Whether a peer that has shown `credential` by ZeroMQ's `mechanism` is one of the job's.
  bool admit(std::string_view mechanism, std::string_view credential) const;

  KeyPair server;
  KeyPair worker;
};

}  // namespace platoon::controller
