#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "collectives/common/job.hpp"

namespace platoon::collectives::ucx {

// Messages between two ranks on one channel arrive in the order sent.
using Channel = std::uint64_t;
constexpr Channel collective_channel(std::uint32_t group) { return Channel{group} << 2 | 1; }
constexpr Channel transfer_channel(std::uint32_t group) { return Channel{group} << 2 | 2; }

// A send or receive under way. Its memory must stay valid until it is finished or abandoned.
struct Request {
  void* handle = nullptr;
  int peer = 0;
};

// A send that waits for its receive to start keeps a stream from piling up in the receiver's
// memory.
enum class Pace { eager, await_receive };

// A short message that needs no matching receive.
struct Note {
  enum class Subject : std::uint32_t { failure, roll_call, present };
  Subject subject = Subject::failure;
  std::int32_t sender = 0;
  std::uint64_t group = 0;
  std::uint64_t operation = 0;
  char text[1000] = {};
};

// This worker's connections to the ranks of other hosts, made at first use. Only `wake` may be
// called while another thread is in a method.
class Network {
 public:
  virtual ~Network() = default;

  // Connects to a rank if it has joined the job by the deadline. A first send to a rank connects
  // too, but waits for it without limit, and blind to all else.
  virtual bool reach(int rank, Clock::time_point deadline) = 0;

  virtual Request send(int rank, Channel channel, const void* data, std::size_t bytes,
                       Pace pace = Pace::eager) = 0;
  // `bytes` is the capacity; the message may be shorter.
  virtual Request receive(int rank, Channel channel, void* data, std::size_t bytes) = 0;
  // A request whose connection is lost never finishes: the waiter finds out why, and says so.
  virtual bool finished(Request& request) = 0;
  // Why the connection to a rank was lost, or null.
  virtual const char* loss_of(int rank) const = 0;

  virtual void send_note(int rank, const Note& note) = 0;
  virtual std::optional<Note> take_note() = 0;

  // Moves data, and says whether there was any to move. Nothing moves between calls.
  virtual bool progress() = 0;
  // Returns early when there is something to progress, or on `wake`.
  virtual void sleep(std::chrono::microseconds timeout) = 0;
  virtual void wake() = 0;

  // Sends `last_word` to every connected rank, and lets go of the memory of all requests.
  virtual void abandon(const Note& last_word) = 0;
  // Gives data that is still in this host's adapters a moment to leave.
  virtual void flush() = 0;
};

std::unique_ptr<Network> open_network(Job& job);

}  // namespace platoon::collectives::ucx
