#pragma once

// --linger in the queue process. It keeps links after their jobs, and lends them to launches that
// run their own job.

#include <list>
#include <map>
#include <memory>
#include <optional>

#include "launcher/queue/host_link.hpp"
#include "launcher/queue/linger_protocol.hpp"

namespace platoon::launcher {

class Lingering {
 public:
  struct Handlers {
    Callback on_change;  // of `is_idle`, `can_ask` or `asks_for_first_login`
    std::function<void(const TypedAnswer&)> on_answer;
  };

  Lingering(EventLoop& loop, HostLinks& links, Handlers handlers);
  ~Lingering();

  // Takes borrowers on the socket of that name from now on. False if another process has it.
  bool listen(const std::string& name);
  // For a job of the queue's own. Its links linger from when the result is dropped.
  [[nodiscard]] std::shared_ptr<void> hold(const config::Plan& plan,
                                           const Environment& environment);

  bool is_idle() const { return kept_.empty() && clients_.empty(); }
  // Whether a borrower has a terminal, and whether such a one waits for its first login to a host.
  bool can_ask() const;
  bool asks_for_first_login() const;
  // For what logins have to say or ask. `ask` returns false if it concerns no borrower that
  // has a terminal.
  void say(const Say& message);
  bool ask(const Question& question);
  void withdraw_question();

 private:
  struct Client;
  using Links = std::map<std::string, std::shared_ptr<HostLink>>;  // by the host's identity

  void admit(Fd socket);
  void lend(Client& client, const Fd& file);
  void open(Client& client, const OpenLink& order, Fd socket);
  void reach(Client& client, int number, bool may_be_stale);
  void keep(const Links& links, config::Seconds time);
  void end_all();
  void tidy();

  EventLoop& loop_;
  HostLinks& links_;
  Handlers handlers_;
  std::map<std::shared_ptr<HostLink>, Clock::time_point> kept_;  // until then
  config::Seconds latest_time_{};                                // that a launch has asked for
  int ends_ = 0;                                                 // by `--linger 0`
  std::list<Client> clients_;
  std::optional<Listener> listener_;
  Timer timer_{loop_};
};

}  // namespace platoon::launcher
