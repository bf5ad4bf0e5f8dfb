#pragma once

// Serves PMI-1.1, MPICH's start-up protocol, to the ranks of one host. Each rank has a socket on
// which it sends one line of key=value words and waits for one. A `get` is answered locally, since
// each barrier brings what the other hosts have `put`.

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/event_loop.hpp"
#include "link/mpi.hpp"

namespace platoon::agent {

class PmiServer {
 public:
  static constexpr std::string_view kFenceKey = "pmi";
  using OnReport = std::function<void(const link::MpiReport&)>;

  PmiServer(EventLoop& loop, const link::MpiLayout& layout, OnReport report);

  // Returns the rank's end of its socket.
  Fd connect(int rank);
  // Takes in what a rank sent just before it ended.
  void drain(int rank);
  void receive(const link::Fenced& fenced);

 private:
  struct RankSocket {
    RankSocket(EventLoop& loop, Fd fd) : socket(loop, std::move(fd)) {}
    AsyncFd socket;
    std::string unread;
    bool is_in_barrier = false;
    bool has_aborted = false;
  };
  using KeyValues = std::map<std::string, std::string>;

  void watch(int rank);
  void answer(int rank, std::string_view line);
  std::string put(KeyValues& request);
  std::string get(KeyValues& request) const;
  void enter_barrier(int rank);
  void send(int rank, const std::string& words);
  void end_job(const link::MpiAborted& aborted);

  EventLoop& loop_;
  OnReport report_;
  std::string world_;
  int world_size_ = 0;
  int local_size_;
  std::map<int, RankSocket> clients_;  // by rank
  std::map<std::string, std::string> store_;
  std::string share_;  // a line of "key value" for each put since the last barrier
  int in_barrier_ = 0;
};

}  // namespace platoon::agent
