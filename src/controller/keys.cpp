#include "controller/keys.hpp"

#include <cstdint>
#include <stdexcept>

#include <zmq.h>

namespace platoon::controller {
namespace {

KeyPair make_key_pair() {
  char public_key[41];
  char secret_key[41];
  if (zmq_curve_keypair(public_key, secret_key) != 0) {
    throw std::runtime_error("this libzmq lacks CURVE encryption; install one built with it");
  }
  return {public_key, secret_key};
}

std::string key_bytes(const std::string& z85_key) {
  std::string bytes(32, '\0');
  zmq_z85_decode(reinterpret_cast<std::uint8_t*>(bytes.data()), z85_key.c_str());
  return bytes;
}

// Takes the same time wherever the two differ.
bool same_secret(std::string_view offered, std::string_view expected) {
  if (offered.size() != expected.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < offered.size(); ++i) difference |= offered[i] ^ expected[i];
  return difference == 0;
}

}  // namespace

Keys::Keys() : server(make_key_pair()), worker(make_key_pair()) {}

bool Keys::admit(std::string_view mechanism, std::string_view credential) const {
  return (mechanism == "CURVE" && same_secret(credential, key_bytes(worker.public_key))) ||
         (mechanism == "PLAIN" && same_secret(credential, worker.secret_key));
}

}  // namespace platoon::controller
