#pragma once

// Tagged messages between ranks on different hosts. This interface hides UCX from the rest of the
// library.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "collectives/common/job_handle.hpp"

namespace platoon::collectives::ucx {

// Messages between two ranks on one channel arrive in the order sent.
using TagChannel = std::uint64_t;
constexpr TagChannel collective_channel(std::uint32_t group) { return TagChannel{group} << 2 | 1; }
constexpr TagChannel transfer_channel(std::uint32_t group) { return TagChannel{group} << 2 | 2; }

// A send or receive under way. Its memory must stay valid until it is finished or abandoned.
struct UcxRequest {
  void* handle = nullptr;
  int peer = 0;
};

// With `await_receive`, a send finishes only once its receive has started. That keeps a long series
// of sends from piling up in the receiver's memory.
enum class SendMode { eager, await_receive };

// A short message that needs no matching receive. It reports a failure, or asks or answers whether
// a rank has arrived in a collective (see StallReporter).
struct ControlMessage {
  enum class Subject : std::uint32_t { failure, arrival_query, arrived };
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

  // Connects to a rank, and returns false if it has not joined the job by the deadline. The first
  // send to a rank also connects, but waits without a limit and cannot be interrupted.
  virtual bool reach(int rank, Clock::time_point deadline) = 0;

  virtual UcxRequest send(int rank, TagChannel channel, const void* data, std::size_t bytes,
                          SendMode mode = SendMode::eager) = 0;
  // `bytes` is the capacity; the message may be shorter.
  virtual UcxRequest receive(int rank, TagChannel channel, void* data, std::size_t bytes) = 0;
  // A request whose connection is lost never finishes. The Waiter notices the loss and reports it.
  virtual bool finished(UcxRequest& request) = 0;
  // Returns why the connection to a rank was lost, or null if it was not.
  virtual const char* loss_of(int rank) const = 0;

  virtual void send_control(int rank, const ControlMessage& message) = 0;
  virtual std::optional<ControlMessage> take_control() = 0;

  // Moves data, and returns whether there was any to move. No data moves between calls.
  virtual bool progress() = 0;
  // Returns early when there is something to progress, or on `wake`.
  virtual void sleep(std::chrono::microseconds timeout) = 0;
  virtual void wake() = 0;

  // Sends `failure_message` to every connected rank, and stops using the memory of all requests.
  virtual void abandon(const ControlMessage& failure_message) = 0;
  // Waits briefly for data that is still in this host's adapters to leave.
  virtual void flush() = 0;
};

std::unique_ptr<Network> open_network(JobHandle& job);

}  // namespace platoon::collectives::ucx
