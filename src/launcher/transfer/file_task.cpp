#include "launcher/transfer/file_task.hpp"

#include <sys/socket.h>
#include <zstd.h>

#include <thread>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

constexpr std::chrono::milliseconds kCleanUpTimeout{500};
constexpr std::chrono::milliseconds kProgressInterval{200};
// Faster than SSH encrypts, and it still takes two thirds off a library.
constexpr int kCompressionLevel = 1;

std::string compress(std::string_view bytes) {
  thread_local const std::shared_ptr<ZSTD_CCtx> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  frame.resize(ZSTD_compressCCtx(context.get(), frame.data(), frame.size(), bytes.data(),
                                 bytes.size(), kCompressionLevel));
  return frame;
}

}  // namespace

FileTask::FileTask(EventLoop& loop, HostSet& hosts, const std::vector<HostId>& which, Work work)
    : mailbox_(loop) {
  Sessions sessions;
  for (const HostId host : which) {
    Fd socket = hosts.open_file_session(host);
    sockets_.push_back(duplicate(socket.get()));
    sessions.emplace_back(std::move(socket));
  }
  std::packaged_task<void()> task([sessions = std::move(sessions), work = std::move(work),
                                   post = mailbox_.sender()]() mutable { work(sessions, post); });
  end_ = task.get_future();
  std::thread(std::move(task)).detach();
}

void FileTask::end_sessions() const {
  for (const Fd& socket : sockets_) ::shutdown(socket.get(), SHUT_RDWR);
}

void FileTask::abandon() {
  end_sessions();
  end_.wait_for(kCleanUpTimeout);
}

void send_compressed(link::FileSocket& session, const std::string& path,
                     const std::function<void(std::size_t)>& on_sent) {
  session.send_content(path, compress, on_sent);
}

void TransferProgress::begin(const std::string& host, std::int64_t total) {
  host_ = host;
  total_ = total;
  done_ = 0;
  shown_at_ = {};
  add(0);
}

void TransferProgress::add(std::size_t bytes) {
  done_ += static_cast<std::int64_t>(bytes);
  if (Clock::now() < shown_at_ + kProgressInterval) return;
  shown_at_ = Clock::now();
  post_([show = show_, text = fmt::format("{} ({} of {})", host_, describe_size(done_),
                                          describe_size(total_))] { show(text); });
}

}  // namespace platoon::launcher
