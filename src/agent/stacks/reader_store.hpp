#pragma once

// The programs that read stacks, on this host. They are installed beside the agent, or the launcher
// sends them when they are first needed and they are kept there for later jobs.
//
// They run from memory, and only other threads touch their files. A job may hang because the file
// server of its home has died, and the agent must not hang with it.

#include <optional>
#include <string>
#include <vector>

#include "base/event_loop.hpp"
#include "link/stacks.hpp"

namespace platoon::agent {

class ReaderStore {
 public:
  explicit ReaderStore(EventLoop& loop) : mailbox_(loop) {}

  // Calls back once the installed programs have been looked for, which may be at once.
  void when_loaded(Callback callback);
  // Each is empty if the host lacks that program.
  std::string python_reader() const;
  std::string stack_reader() const;
  // Throws std::system_error.
  void store(const link::StoreReader& piece);

 private:
  Mailbox mailbox_;
  bool is_loaded_ = false;
  std::vector<Callback> waiting_;
  std::string arriving_;
  Fd python_reader_;
  Fd stack_reader_;
};

}  // namespace platoon::agent
