#pragma once

// The packets between the queue process and a job process that it has started. Both are always the
// same executable, so there is no version.

#include <deque>
#include <functional>
#include <variant>

#include "base/wire.hpp"
#include "launcher/job/job.hpp"
#include "launcher/terminal/protocol.hpp"
#include "link/local_socket.hpp"

namespace platoon::launcher {

// The first argument of such a job process.
inline constexpr const char* kRunProcessRequest = "--queued-job";

// The first packet brings a file with this, and the second the job's socket, if it has one.
struct RunOrder {
  JobSpec job;
  QueuedStart start;
  std::map<std::string, std::string> connections;  // see Grant
  // The job process enters it by itself, since the queue must not wait for its disk.
  std::string folder;
  static auto fields(auto& self) {
    return std::tie(self.job, self.start, self.connections, self.folder);
  }
};

// --- From the job process

// Comes with the socket to carry.
struct OpenLink {
  int number = 0;
  std::string host;  // its identity
  bool is_for_workers = true;
  static auto fields(auto& self) { return std::tie(self.number, self.host, self.is_for_workers); }
};

// See JobEnd. There is one for each host.
struct ReturnToQueue {
  HostId host{};
  Problem obstacle;
  static auto fields(auto& self) { return std::tie(self.host, self.obstacle); }
};

// The job could not be set up, and may have no record.
struct SetUpFailed {
  std::string why;
  static auto fields(auto& self) { return std::tie(self.why); }
};

using FromRun = std::variant<OpenLink, ReturnToQueue, SetUpFailed>;

// --- To the job process

struct CarriedLinkEnded {
  int number = 0;
  Problem problem;
  static auto fields(auto& self) { return std::tie(self.number, self.problem); }
};

using ToRun = std::variant<CarriedLinkEnded, Signalled>;

// A packet is small, and the text of a problem may quote a tool at length.
inline Problem shortened(Problem problem) {
  constexpr std::size_t kKeptBytes = 4096;
  problem.what = problem.what.substr(0, kKeptBytes);
  problem.fix = problem.fix.substr(0, kKeptBytes);
  return problem;
}

inline Problem out_of_queue_files() {
  return {Problem::Code::too_few_files, "the queue has run out of open files", "raise `ulimit -n`"};
}

// One end of the socket. The handlers must not destroy it.
template <class Incoming, class Outgoing>
class RunSocket {
 public:
  RunSocket(
      EventLoop& loop, Fd socket, std::function<void(Incoming, Fd)> on_packet,
      Callback on_end = [] {})
      : socket_(loop, std::move(socket)),
        on_packet_(std::move(on_packet)),
        on_end_(std::move(on_end)) {
    watch();
  }

  void send(const Outgoing& message, int descriptor = -1) {
    unsent_.push_back({wire::encode(message), descriptor < 0 ? Fd() : duplicate(descriptor)});
    if (unsent_.size() == 1) flush();
  }

  // Handles all that has arrived. Returns false once the peer has gone.
  bool read() {
    while (true) {
      errno = 0;
      if (std::optional<link::local_socket::Packet> packet =
              link::local_socket::receive(socket_.get())) {
        on_packet_(wire::decode<Incoming>(packet->bytes), std::move(packet->descriptor));
      } else if (errno != ECONNRESET) {  // that comes before the peer's last packets
        return errno == EAGAIN;
      }
    }
  }

 private:
  void watch() {
    socket_.when_readable([this] { read() ? watch() : on_end_(); });
  }

  // The socket holds a few hundred packets, and a job may have more hosts.
  void flush() {
    for (; !unsent_.empty(); unsent_.pop_front()) {
      const link::local_socket::Packet& packet = unsent_.front();
      if (!link::local_socket::send(socket_.get(), packet.bytes, packet.descriptor.get()) &&
          errno == EAGAIN)
        return socket_.when_writable([this] { flush(); });
    }
  }

  AsyncFd socket_;
  std::function<void(Incoming, Fd)> on_packet_;
  Callback on_end_;
  std::deque<link::local_socket::Packet> unsent_;
};

}  // namespace platoon::launcher
