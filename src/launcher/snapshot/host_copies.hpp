#pragma once

// A job's private copies on its hosts. Each is opened before its host is prepared, for which the
// snapshot is sent through the link if the host lacks it, and is closed before the link is.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/host_set.hpp"
#include "link/snapshot.hpp"

namespace platoon::launcher {

class HostCopies {
 public:
  using OnOpened = std::function<void(const std::optional<Problem>&)>;

  HostCopies(HostSet& hosts, const Environment& environment)
      : hosts_(hosts), environment_(environment) {}

  // `on_opened` runs from the loop.
  void open(HostId host, link::OpenCopy request, OnOpened on_opened);
  // Calls back once the host's link may be closed, which may be at once.
  void close(HostId host, Callback on_closed);
  bool is_closing(HostId host) const;
  // The host's link has ended, or is about to.
  void cancel(HostId host);
  // Calls back once no copy is being closed, which may be at once.
  void when_done(Callback callback);

  const std::string& folder_on(HostId host) const { return copies_.at(host).folder; }
  // The folder of the first copy that is open or has been kept; empty if there is none.
  std::string folder() const;
  // For the end of the job: where its files are. None if it has written nothing in a copy.
  std::vector<std::string> notices() const;

 private:
  enum class Stage { opening, open, closing, over };

  struct OneCopy {
    Stage stage = Stage::opening;
    link::OpenCopy request;
    OnOpened on_opened;
    PendingRequest pending;
    Fd snapshot;  // while it is being sent
    std::string folder;
    std::optional<link::CopyClosed> closed;
    std::vector<std::string> moved;  // by any of the host's agents
  };

  void ask_to_open(HostId host);
  void send_piece(HostId host);
  void fail(HostId host, Problem problem);
  bool may_hold_files(const OneCopy& copy) const;

  HostSet& hosts_;
  const Environment& environment_;
  std::map<HostId, OneCopy> copies_;
  Callback on_done_;
};

}  // namespace platoon::launcher
