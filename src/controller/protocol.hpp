#pragma once

// The messages between the controller thread and its clients: the workers, and the user's
// controller program. Each request gets exactly one reply, perhaps much later, and a connection
// carries one request at a time. Connections hold no state. Bulk data follows a request or a reply
// as its Payload.

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include <platoon/types.hpp>

namespace platoon::controller {

inline constexpr std::uint32_t kVersion = 1;
inline constexpr std::int64_t kMaxMessageBytes = std::int64_t{16} << 20;
// In place of a host's number: the caller is the user's controller, or a child of it.
inline constexpr int kUserController = -1;

// All that the workers of one host need to reach the controller. It holds secrets.
struct Ticket {
  std::string endpoint;
  std::string server_key;  // public; like the next two in ZeroMQ's Z85 text
  std::string worker_key;
  std::string worker_secret;
  std::string job_id;
  int attempt = 0;
  int host = 0;
  std::string network_interface;
  std::int64_t connect_timeout_ms = 0;
  // A worker asks for these apart, since an older library could not decode a longer ticket.
  bool redelivers = false;
  std::string tunnel_endpoint;  // through the host's link, for when `endpoint` cannot be reached
  static auto fields(auto& self) {
    return std::tie(self.endpoint, self.server_key, self.worker_key, self.worker_secret,
                    self.job_id, self.attempt, self.host, self.network_interface,
                    self.connect_timeout_ms);
  }
};

struct JobHost {
  std::string name;
  int workers = 0;
  static auto fields(auto& self) { return std::tie(self.name, self.workers); }
};

// A client's first request. Answered Welcome.
struct Join {};
// Answered Welcome, as Join is, but not counted in `earlier_joins`.
struct Greet {};

// A key can be written only once.
struct Put {
  std::string key;
  std::string value;
  static auto fields(auto& self) { return std::tie(self.key, self.value); }
};

// Answered once the key is there, or `writer` has ended without it.
struct Get {
  std::string key;
  int writer = 0;
  static auto fields(auto& self) { return std::tie(self.key, self.writer); }
};

// Answered once every rank has sent one of this name; refused once any rank has ended.
struct Barrier {
  std::string name;
  static auto fields(auto& self) { return std::tie(self.name); }
};

// Has no reply of its own. If this connection's request still waits, that is answered Withdrawn.
struct Withdraw {};

// --- The user's requests, which wait here until the user's controller comes for them

// Answered with the text of the Respond.
struct Ask {
  std::string name;
  std::string info;
  static auto fields(auto& self) { return std::tie(self.name, self.info); }
};

// Answered Asked, or Ended once every worker has ended.
struct NextAsk {};

struct Respond {
  std::string text;
  static auto fields(auto& self) { return std::tie(self.text); }
};

// The user's controller fails the job.
struct GiveUp {};

// --- Minibatches

// A process counts as a sender from this request, or from its first batch, until CloseBatches.
struct OpenBatches {
  int pid = 0;
  static auto fields(auto& self) { return std::tie(self.pid); }
};

// Answered once fewer than `most_waiting` are ahead of it; Ended if no worker is left.
struct SendBatch {
  int pid = 0;
  std::uint32_t most_waiting = 0;
  std::string layout;  // for the receiver to read
  static auto fields(auto& self) { return std::tie(self.pid, self.most_waiting, self.layout); }
};

// The stream of batches ends once every sender has closed.
struct CloseBatches {
  int pid = 0;
  static auto fields(auto& self) { return std::tie(self.pid); }
};

// Answered Batch, or Ended after the last.
struct TakeBatch {};

// --- The central parameters of a job on several hosts, and their lock

// One array within a payload.
struct Segment {
  std::uint8_t type = 0;  // a DataType
  std::uint64_t offset = 0;
  std::uint64_t count = 0;
  static auto fields(auto& self) { return std::tie(self.type, self.offset, self.count); }

  bool fits(std::uint64_t bytes) const {
    const std::size_t element = size_of(static_cast<DataType>(type));
    return element != 0 && offset <= bytes && count <= (bytes - offset) / element;
  }
};

struct Lock {};
struct Unlock {};

// Answered Done, with the layout that was declared first. The first to declare gets an empty one.
struct Declare {
  std::string layout;
  static auto fields(auto& self) { return std::tie(self.layout); }
};

// Answered Version, with the values.
struct Read {};

// Replaces the values with the payload. If `only_over` is neither 0 nor the current version,
// nothing is written and the reply is Version.
struct Write {
  std::uint64_t only_over = 0;
  static auto fields(auto& self) { return std::tie(self.only_over); }
};

// Adds the payload to the values, element by element.
struct Add {
  std::vector<Segment> segments;
  static auto fields(auto& self) { return std::tie(self.segments); }
};

struct Central {
  std::string key;
  std::variant<Lock, Unlock, Declare, Read, Write, Add> step;
  static auto fields(auto& self) { return std::tie(self.key, self.step); }
};

using RequestBody = std::variant<Join, Put, Get, Barrier, Withdraw, Ask, NextAsk, Respond, GiveUp,
                                 OpenBatches, SendBatch, CloseBatches, TakeBatch, Central, Greet>;

struct ControllerRequest {
  std::uint32_t version = kVersion;
  std::string job_id;
  int attempt = 0;
  int host = 0;
  int local_rank = 0;
  RequestBody body;
  static auto fields(auto& self) {
    return std::tie(self.version, self.job_id, self.attempt, self.host, self.local_rank, self.body);
  }
};

// --- Replies

// Stays the first kind of reply in every version, so that any library can read it.
struct Refused {
  std::string reason;
  static auto fields(auto& self) { return std::tie(self.reason); }
};

struct Welcome {
  int rank = 0;
  int earlier_joins = 0;  // of this rank, as when a worker script runs one program after another
  std::vector<JobHost> hosts;
  std::vector<std::string> devices;  // by rank, and only for the user's controller
  static auto fields(auto& self) {
    return std::tie(self.rank, self.earlier_joins, self.hosts, self.devices);
  }
};

struct Done {
  std::string value;
  static auto fields(auto& self) { return std::tie(self.value); }
};

struct Withdrawn {};

struct Ended {
  bool well = true;  // whether every worker succeeded
  static auto fields(auto& self) { return std::tie(self.well); }
};

struct Asked {
  int rank = 0;
  Ask ask;
  static auto fields(auto& self) { return std::tie(self.rank, self.ask); }
};

struct Batch {
  std::string layout;
  static auto fields(auto& self) { return std::tie(self.layout); }
};

struct Version {
  std::uint64_t number = 0;
  static auto fields(auto& self) { return std::tie(self.number); }
};

using ControllerReply =
    std::variant<Refused, Welcome, Done, Withdrawn, Ended, Asked, Batch, Version>;

}  // namespace platoon::controller
