#pragma once

// All the hosts of one command. A HostSet connects to them, sends the heartbeats, gives up on a
// host that stays silent for the host timeout, and matches replies to requests. Every command that
// talks to hosts does so through one.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "launcher/hosts/host_session.hpp"
#include "launcher/ids.hpp"
#include "link/tunnels.hpp"

namespace platoon::launcher {

// The result of a request to one host.
template <class Reply>
struct Result {
  std::optional<Problem> problem;  // the agent's, or why the host did not reply
  Reply reply;                     // empty if there is a problem
};

template <class Reply>
using Results = std::map<HostId, Result<Reply>>;

// A request that is under way. Destroying it cancels its callback.
using PendingRequest = std::shared_ptr<void>;

// For a request that may take as long as its host keeps sending heartbeats.
inline constexpr Clock::duration kNoDeadline = Clock::duration::max();

Problem no_answer(Clock::duration silence);

class HostSet {
 public:
  // Each is optional. They run from the loop, and may call any method of the set.
  struct Handlers {
    std::function<void(HostId, const link::Hello&)> on_connected;
    // Any message that no other handler takes. It may throw wire::Malformed, which ends the link.
    std::function<void(HostId, const link::ToLauncher&)> on_message;
    // The link has ended, or could not be made. It comes before the host's requests fail.
    std::function<void(HostId, const Problem&)> on_lost;
    // The agent cannot go on. Without this handler, its host is lost at once.
    std::function<void(HostId, const Problem&)> on_fault;
    // The host has been silent for some seconds, which is not yet the host timeout.
    std::function<void(HostId)> on_silent;
    // The launcher itself has not run for this long. This is called before any message that arrived
    // meanwhile is handled.
    std::function<void(Clock::duration)> on_pause;
    Callback on_heartbeat;
    // The link goes on over a new connection, after this long without one that worked.
    std::function<void(HostId, Clock::duration)> on_resumed;
  };

  // Begins to connect to all `hosts`, whose ids are their places in that list.
  HostSet(Connector& connector, const std::vector<config::Host>& hosts, Handlers handlers = {});

  std::vector<HostId> ids() const { return entries_.ids(); }
  const HostSession& operator[](HostId host) const { return entries_[host]->session; }
  const std::string& name(HostId host) const { return (*this)[host].host().name; }

  // Sends `request` as soon as the host's agent runs. `on_result` gets a Result<Request::Reply>,
  // once and from the loop. If it throws wire::Malformed at a reply, the link ends.
  template <class Request>
  [[nodiscard]] PendingRequest ask(HostId host, Request request, Clock::duration deadline,
                                   std::function<void(Result<typename Request::Reply>)> on_result);

  // The same for several hosts. `on_results` runs when each has replied or failed.
  template <class Request>
  [[nodiscard]] PendingRequest ask(
      const std::vector<HostId>& hosts, const Request& request, Clock::duration deadline,
      std::function<void(Results<typename Request::Reply>)> on_results);

  // For messages that get no reply. It does nothing unless the host's agent runs.
  void send(HostId host, const link::ToAgent& message) { entries_[host]->session.send(message); }

  // The launcher's end of a new file session, for a FileTask. It ends with the host's link, and at
  // once unless the agent runs.
  Fd open_file_session(HostId host);

  // From now on, until it ends, the host's link outlasts any outage shorter than the host timeout.
  void make_resumable(HostId host) { entries_[host]->session.make_resumable(); }
  // Begins a new link, to a new agent.
  void reconnect(HostId host);
  // Tells the agent to leave. `on_lost` follows once it has.
  void close(HostId host) { entries_[host]->session.close(); }
  // Ends the link at once. Its requests fail, but `on_lost` does not follow.
  void drop(HostId host);

 private:
  struct Exchange;
  struct Entry {
    Entry(Connector& connector, const config::Host& host, HostSession::Handlers handlers)
        : session(connector, host, std::move(handlers)) {}

    HostSession session;
    std::map<link::RequestId, std::weak_ptr<Exchange>> exchanges;
    std::optional<link::Tunnels> file_tunnels;
    std::optional<Problem> end;  // why it has no link
    bool is_reported_silent = false;
  };
  using OnReply = std::function<void(const link::Reply::Body&)>;

  // `on_reply` gets a Problem, or a reply of the same type as `expected`.
  PendingRequest begin_exchange(HostId host, link::Request::Body request,
                                const link::Reply::Body& expected, Clock::duration deadline,
                                OnReply on_reply);
  void receive(HostId host, const link::ToLauncher& message);
  void receive_reply(HostId host, const link::Reply& reply);
  void end_link(HostId host, const Problem& problem);
  void lose(HostId host, const Problem& problem);
  void check_for_pause();
  void check_silence(HostId host);
  void schedule_heartbeat();

  Connector& connector_;
  Handlers handlers_;
  IdVector<HostId, std::unique_ptr<Entry>> entries_;
  link::RequestId last_request_ = 0;
  std::uint32_t next_file_tunnel_ = link::kFirstFileTunnel;
  Clock::duration last_pause_check_;  // an uptime
  Timer heartbeat_;
};

template <class Request>
PendingRequest HostSet::ask(HostId host, Request request, Clock::duration deadline,
                            std::function<void(Result<typename Request::Reply>)> on_result) {
  using Reply = typename Request::Reply;
  return begin_exchange(host, std::move(request), Reply{}, deadline,
                        [on_result = std::move(on_result)](const link::Reply::Body& body) {
                          const auto* problem = std::get_if<Problem>(&body);
                          if (problem != nullptr) return on_result({*problem, {}});
                          on_result({std::nullopt, std::get<Reply>(body)});
                        });
}

template <class Request>
PendingRequest HostSet::ask(const std::vector<HostId>& hosts, const Request& request,
                            Clock::duration deadline,
                            std::function<void(Results<typename Request::Reply>)> on_results) {
  using Reply = typename Request::Reply;
  struct Gathering {
    explicit Gathering(EventLoop& loop) : timer(loop) {}
    Timer timer;
    std::map<HostId, PendingRequest> awaited;
    Results<Reply> results;
  };
  const auto gathering = std::make_shared<Gathering>(connector_.loop);
  const auto finish_if_done = [all = gathering.get(), on_results = std::move(on_results)] {
    if (!all->awaited.empty()) return;
    all->timer.start({}, [all, on_results] { on_results(std::move(all->results)); });
  };
  for (const HostId host : hosts) {
    gathering->awaited[host] = ask(
        host, request, deadline, [all = gathering.get(), host, finish_if_done](Result<Reply> one) {
          all->results[host] = std::move(one);
          all->awaited.erase(host);
          finish_if_done();
        });
  }
  finish_if_done();
  return gathering;
}

}  // namespace platoon::launcher
