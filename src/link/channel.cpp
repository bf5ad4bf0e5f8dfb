#include "link/channel.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include "base/wire.hpp"

namespace platoon::link {
namespace {

// One read or write of this size per turn of the loop, so that a busy channel starves no other.
constexpr std::size_t kBytesPerTurn = std::size_t{128} << 10;

}  // namespace

Channel::Channel(EventLoop& loop, Fd input, Fd output, Handlers handlers)
    : input_(std::in_place, loop, std::move(input)),
      output_(std::in_place, loop, std::move(output)),
      handlers_(std::make_shared<Handlers>(std::move(handlers))) {
  input_->when_readable([this] { read(); });
}

void Channel::send(std::string_view payload) { enqueue(urgent_, payload); }
void Channel::send_bulk(std::string_view payload) { enqueue(bulk_, payload); }

void Channel::enqueue(std::deque<std::string>& queue, std::string_view payload) {
  if (!output_) return;
  if (unsent_bytes_ == 0) output_->when_writable([this] { write(); });
  queue.push_back(frame(payload));
  unsent_bytes_ += queue.back().size();
}

void Channel::write_some() {
  if (written_ == writing_.size()) {
    writing_.clear();
    written_ = 0;
    for (auto* queue : {&urgent_, &bulk_}) {
      for (; !queue->empty() && writing_.size() < kBytesPerTurn; queue->pop_front()) {
        writing_ += queue->front();
      }
    }
  }
  const ssize_t count =
      ::write(output_->get(), writing_.data() + written_, writing_.size() - written_);
  if (count >= 0) {
    written_ += count;
    unsent_bytes_ -= count;
  } else if (!may_retry()) {
    // The peer's last frames may still wait to be read; the reading side reports the end.
    close_output();
  }
}

void Channel::write() {
  write_some();
  if (unsent_bytes_ > 0) {
    output_->when_writable([this] { write(); });
  } else if (const auto handlers = handlers_; handlers->on_flushed) {
    handlers->on_flushed();
  }
}

void Channel::read() {
  char buffer[kBytesPerTurn];
  const ssize_t count = ::read(input_->get(), buffer, sizeof buffer);
  if (count == 0 || (count < 0 && !may_retry())) return end("");
  if (count > 0) reader_.append({buffer, static_cast<std::size_t>(count)});
  const auto handlers = handlers_;
  const auto self = lifetime_.watch();
  try {
    while (const auto payload = reader_.next()) {
      handlers->on_frame(*payload);
      if (self.expired() || !input_) return;
    }
  } catch (const wire::Malformed& error) {
    if (!self.expired()) end(error.what());
    return;
  }
  input_->when_readable([this] { read(); });
}

void Channel::end(const std::string& fault) {
  if (!handlers_->shows_own_end) output_.reset();
  close();
  const auto handlers = handlers_;
  handlers->on_end(fault);
}

void Channel::close_after_writing() {
  for (std::size_t before = 0; unsent_bytes_ > 0 && unsent_bytes_ != before; write_some()) {
    before = unsent_bytes_;
  }
  close();
}

void Channel::close_output() {
  // Where input and output are one socket, closing the output alone would show the peer no end.
  if (output_) ::shutdown(output_->get(), SHUT_WR);
  output_.reset();
  urgent_.clear();
  bulk_.clear();
  unsent_bytes_ = 0;
}

void Channel::close() {
  close_output();
  input_.reset();
}

}  // namespace platoon::link
