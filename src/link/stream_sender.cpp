#include "link/stream_sender.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace platoon::link {

StreamSender::StreamSender(EventLoop& loop, Fd source, std::function<void(std::string)> on_data,
                           Callback on_end)
    : source_(std::in_place, loop, std::move(source)),
      on_data_(std::move(on_data)),
      on_end_(std::move(on_end)) {}

void StreamSender::grant(std::size_t bytes) {
  credit_ += bytes;
  pump();
}

void StreamSender::end_when_empty() {
  int bytes = 0;
  if (source_) ::ioctl(source_->get(), FIONREAD, &bytes);
  last_bytes_ = bytes;
  pump();
}

// One read per turn of the loop, so that heavy output cannot starve the timers. After
// `end_when_empty` the rest is read at once, since a pipe holds little.
void StreamSender::pump() {
  while (source_ && last_bytes_ && (*last_bytes_ == 0 || credit_ > 0)) {
    const std::size_t count = send_some(*last_bytes_);
    if (count == 0 && source_) finish();
    *last_bytes_ -= count;
  }
  if (!source_ || credit_ == 0 || std::exchange(waiting_, true)) return;
  source_->when_readable([this] {
    waiting_ = false;
    if (!last_bytes_) send_some(credit_);
    pump();
  });
}

std::size_t StreamSender::send_some(std::size_t most) {
  if (!source_) return 0;
  char buffer[65536];
  const ssize_t count = ::read(source_->get(), buffer, std::min({sizeof buffer, credit_, most}));
  if (count <= 0) {
    if (count == 0 || errno != EAGAIN) finish();
    return 0;
  }
  credit_ -= count;
  on_data_(std::string(buffer, count));
  return count;
}

void StreamSender::finish() {
  source_.reset();
  on_end_();
}

}  // namespace platoon::link
