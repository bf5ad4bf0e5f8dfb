#pragma once

#include <cstdint>
#include <cstring>
#include <memory>

#include "collectives/engine/engine.hpp"

namespace platoon::collectives::gpu {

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

// The host messages in which the two ends of one GPU message agree on how to move it. Their tags
// hold the number that its envelope carried. Each task owns its data, so a failure may leave it
// unfinished.
class Handshake {
 public:
  // The envelope has been sent or received.
  Handshake(Engine& engine, const Task& envelope) : engine_(engine), envelope_(envelope) {}

  Engine& engine() const { return engine_; }
  int self() const { return engine_.context().rank_map.rank(); }
  int peer() const { return envelope_.peer; }
  bool is_lower_rank() const { return self() < peer(); }

  void send(const std::shared_ptr<Task>& task) const {
    start(task, CallKind::send);
    engine_.wait(*task);
  }
  // The Engine watches the peer for as long as this is unfinished.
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
  // Users' tags have 32 bits. The two ends number their sends apart, so the direction counts too.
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
