#pragma once

// Lets a request outlast its TCP connection, and be carried out only once. A client on another host
// names itself, and puts an Envelope before each message. While it waits, it asks now and then what
// has become of its request, and sends that again if the request or the reply was lost.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "controller/answers.hpp"

namespace platoon::controller {

// ZeroMQ's own names for peers begin with a zero byte.
inline bool sends_envelopes(std::string_view peer) { return !peer.starts_with('\0'); }

struct Envelope {
  enum class Kind : std::uint8_t {
    message,   // a request or its reply follows
    withdraw,  // a Withdraw follows
    probe,
    pending,  // answers a probe: the request waits in the controller
    repeat,   // answers a probe: if the reply has not come before this, send the request again
  };

  Kind kind = Kind::message;
  std::uint64_t number = 0;  // of the client's request, from 1
  static auto fields(auto& self) { return std::tie(self.kind, self.number); }
};

// The controller thread's part, without I/O.
class Redelivery {
 public:
  struct Decision {
    bool is_for_registry = false;
    std::optional<Envelope> envelope;  // to send now
    std::optional<Answer> answer;      // to send after it
  };

  Decision receive(const std::string& peer, const Envelope& envelope) {
    using enum Envelope::Kind;
    Latest& latest = latest_[peer];
    const bool is_known = envelope.number == latest.number;
    const bool is_pending = is_known && !latest.answer;
    if (envelope.number < latest.number) return {};
    if (envelope.kind == withdraw) return {is_pending};
    if (envelope.kind != message)
      return {false, Envelope{is_pending ? pending : repeat, envelope.number}};
    if (is_known) return is_pending ? Decision{} : Decision{false, envelope, latest.answer};
    latest = {envelope.number};
    return {true};
  }

  // Keeps `answer` until its peer's next request, and returns its envelope.
  Envelope remember(const Answer& answer) {
    Latest& latest = latest_[answer.peer];
    latest.answer = answer;
    return {Envelope::Kind::message, latest.number};
  }

  // The peer's request has been undone, so it is carried out again if it comes again.
  void forget(const std::string& peer) { latest_.erase(peer); }

 private:
  struct Latest {
    std::uint64_t number = 0;
    std::optional<Answer> answer;
  };

  std::map<std::string, Latest> latest_;
};

}  // namespace platoon::controller
