#include "agent/workers/worker_input.hpp"

#include <unistd.h>

#include <cerrno>

namespace platoon::agent {

WorkerInput::WorkerInput(EventLoop& loop, Fd pipe, Callback on_taken)
    : pipe_(std::in_place, loop, std::move(pipe)), on_taken_(std::move(on_taken)) {}

void WorkerInput::give(const std::string& bytes) {
  if (bytes.empty()) pipe_.reset();
  if (!pipe_) return;
  unwritten_ += bytes;
  write();
}

void WorkerInput::write() {
  if (!pipe_) return;
  const ssize_t count = ::write(pipe_->get(), unwritten_.data(), unwritten_.size());
  if (count < 0 && errno != EAGAIN) return pipe_.reset();
  if (count > 0) unwritten_.erase(0, count);
  if (unwritten_.empty()) return on_taken_();
  pipe_->when_writable([this] { write(); });
}

}  // namespace platoon::agent
