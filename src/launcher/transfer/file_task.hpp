#pragma once

// A thread of the launcher's, with a file session to each of some hosts.

#include <functional>
#include <future>
#include <vector>

#include "launcher/hosts/host_set.hpp"
#include "link/files/file_socket.hpp"

namespace platoon::launcher {

// Destroying it ends the sessions, and drops what the thread posts afterwards. The thread may
// outlive it, as when a disk blocks, and so must own all that it uses.
class FileTask {
 public:
  using Sessions = std::vector<link::FileSocket>;
  using Work = std::function<void(Sessions&, const Mailbox::Post&)>;  // it must not throw

  FileTask(EventLoop& loop, HostSet& hosts, const std::vector<HostId>& which, Work work);
  FileTask(const FileTask&) = delete;
  ~FileTask() { end_sessions(); }

  // Ends the sessions, and gives the thread a moment to remove a file that it has begun.
  void abandon();

 private:
  void end_sessions() const;

  Mailbox mailbox_;
  std::vector<Fd> sockets_;  // duplicates of the thread's
  std::future<void> end_;
};

// Sends the content of one of this host's files, compressed.
void send_compressed(link::FileSocket& session, const std::string& path,
                     const std::function<void(std::size_t)>& on_sent);

// Shows a transfer's progress from its thread, no more often than a terminal needs.
class TransferProgress {
 public:
  // `show` runs on the loop, and gets "node1 (12 MiB of 3.4 GiB)".
  TransferProgress(Mailbox::Post post, std::function<void(const std::string&)> show)
      : post_(std::move(post)), show_(std::move(show)) {}

  void begin(const std::string& host, std::int64_t total);
  void add(std::size_t bytes);

 private:
  Mailbox::Post post_;
  std::function<void(const std::string&)> show_;
  std::string host_;
  std::int64_t total_ = 0;
  std::int64_t done_ = 0;
  Clock::time_point shown_at_;
};

}  // namespace platoon::launcher
