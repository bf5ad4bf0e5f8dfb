#pragma once

// The messages in host memory with which the two ends of one GPU send agree on how to move its
// data. The send first goes to its receiver as an "envelope": an ordinary message that holds only a
// serial number. That number then tags the messages of the handshake.

#include <cstdint>
#include <cstring>
#include <memory>

#include "collectives/engine/engine.hpp"

namespace platoon::collectives::gpu {

// Makes `value` the task's message, in memory that the task owns.
template <class T>
void write_to(Task& task, const T& value) {
  task.own_data(sizeof value);
  std::memcpy(task.message.data, &value, sizeof value);
}

template <class T>
T read_from(const Task& task) {
  T value;
  std::memcpy(&value, task.message.data, sizeof value);
  return value;
}

// Every task of a handshake owns its data, so it is safe for a failure to leave one unfinished.
class Handshake {
 public:
  // The envelope must have been sent or received before any message of the handshake.
  Handshake(Engine& engine, const Task& envelope) : engine_(engine), envelope_(envelope) {}

  Engine& engine() const { return engine_; }
  int self() const { return engine_.context().rank_map.rank(); }
  int peer() const { return envelope_.peer; }
  bool is_lower_rank() const { return self() < peer(); }

  void send(const std::shared_ptr<Task>& task) const {
    start(task, CallKind::send);
    engine_.wait(*task);
  }
  // While this receive is unfinished, the Engine watches the peer and notices if it ends.
  std::shared_ptr<Task> start_receive(std::size_t bytes) const {
    auto task = std::make_shared<Task>();
    task->own_data(bytes);
    start(task, CallKind::receive);
    return task;
  }

  template <class T>
  void send_value(const T& value) const {
    const auto task = std::make_shared<Task>();
    write_to(*task, value);
    send(task);
  }
  template <class T>
  T receive_value(const std::shared_ptr<Task>& started) const {
    engine_.wait(*started);
    return read_from<T>(*started);
  }
  template <class T>
  T receive_value() const {
    return receive_value<T>(start_receive(sizeof(T)));
  }
  template <class T>
  T exchange(const T& mine) const {
    send_value(mine);
    return receive_value<T>();
  }

 private:
  // The tag uses bits above 32, so it cannot equal a user's tag. Each end numbers its own sends, so
  // the tag also holds the direction relative to the envelope.
  void start(const std::shared_ptr<Task>& task, CallKind kind) const {
    const std::uint64_t direction = (kind == CallKind::send) == envelope_.message.is_send() ? 1 : 2;
    task->group = envelope_.group;
    task->peer = envelope_.peer;
    task->message.signature = {.count = task->message.bytes,
                               .layout = direction << 32 | read_from<std::uint32_t>(envelope_),
                               .kind = kind};
    engine_.start(task);
  }

  Engine& engine_;
  const Task& envelope_;
};

}  // namespace platoon::collectives::gpu
