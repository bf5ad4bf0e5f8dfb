// The SSH transport. It asks ssh for the host's settings, tries libssh2 if they are plain, and
// otherwise runs ssh itself.

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <thread>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/hosts/launcher_cache.hpp"
#include "launcher/hosts/transports/libssh2_session.hpp"
#include "launcher/hosts/transports/login_kill.hpp"
#include "launcher/hosts/transports/prompts.hpp"
#include "launcher/hosts/transports/ssh_advice.hpp"
#include "launcher/hosts/transports/ssh_settings.hpp"
#include "launcher/hosts/transports/transport.hpp"

namespace platoon::launcher {

// Finding this out reads the user's home, which may block in the very outage that a link is to
// resume after. So such a login goes the way of the one before.
struct SshRoute {
  std::optional<std::string> ssh;
  bool master_persists = false;
  std::vector<std::string> link_options;
  Environment jump_variables;
  std::optional<PlainLogin> plain_login;  // for libssh2
};

namespace {

// ssh takes '~' from the password database, not from HOME.
const std::string& home_folder() {
  static const std::string home = [] {
    const passwd* user = ::getpwuid(::getuid());
    return user != nullptr ? user->pw_dir : "";
  }();
  return home;
}

std::vector<std::string> login_arguments(const config::Host& host) {
  std::vector<std::string> arguments;
  if (host.port != 0) arguments = {"-p", std::to_string(host.port)};
  arguments.push_back(host.user.empty() ? host.name : host.user + "@" + host.name);
  return arguments;
}

// Whether the user has a program of their own that answers ssh's questions.
bool has_own_askpass(const Environment& environment) {
  const std::string wish = value_of(environment, "SSH_ASKPASS_REQUIRE");
  return environment.contains("SSH_ASKPASS") &&
         (wish == "force" || (wish == "prefer" && environment.contains("DISPLAY")));
}

// Only a try shows that a server wants a password or a second factor. sshd holds each such try
// against the launcher's address, so a file in the cache keeps later launches from repeating it.
bool is_marked_for_ssh(const std::string& mark) {
  constexpr std::time_t kMarkLifeS = std::time_t{30} * 24 * 60 * 60;
  struct stat info {};
  return ::stat(mark.c_str(), &info) == 0 && std::time(nullptr) - info.st_mtime < kMarkLifeS;
}

class SshTransport final : public Transport {
 public:
  SshTransport(const TransportContext& context, const config::Host& host, Fd socket, OnEnd on_end)
      : context_(context),
        login_(login_arguments(host)),
        is_pod_(host.is_pod),
        socket_(std::make_shared<Fd>(std::move(socket))),
        on_end_(std::move(on_end)),
        mailbox_(context.loop) {
    std::shared_ptr<SshRoute>& known = context_.ssh_routes[login_];
    if (known && context_.purpose != LoginPurpose::new_agent) {
      route_ = known;
      route_->plain_login ? run_libssh2() : run_system_ssh();
      return;
    }
    route_ = std::make_shared<SshRoute>(SshRoute{find_system_program("ssh", context_.environment)});
    ssh_ = context_.children.run_tool(
        ssh_request({"-G"}, login_),
        [this](const ToolResult& settings) { or_end([&] { choose_client(settings); }); });
  }

  ~SshTransport() override { kill_login(ssh_, !route_->master_persists); }

  std::string name() const override { return name_; }

 private:
  void or_end(const Callback& start_next) {
    try {
      start_next();
    } catch (const std::system_error& error) {
      end(problem_of(error, Problem::Code::login_failed));
    }
  }

  SpawnRequest ssh_request(std::vector<std::string> options,
                           const std::vector<std::string>& login) const {
    if (!route_->ssh) {
      throw ProblemError(Problem::Code::login_failed, "there is no ssh on the launcher",
                         "install OpenSSH's client");
    }
    options.insert(options.begin(), {"ssh", "-T", "-o", "RemoteCommand=none"});
    if (context_.purpose == LoginPurpose::bypassing)
      options.insert(options.end(), {"-o", "ControlPath=none"});
    options.insert(options.end(), login.begin(), login.end());
    options.emplace_back(kRemoteCommand);
    return {
        .path = *route_->ssh, .arguments = std::move(options), .environment = context_.environment};
  }

  void choose_client(const ToolResult& settings) {
    route_->master_persists = master_persists(settings.output);
    route_->link_options = link_options(settings.output, context_.host_timeout);
    if (const auto jump = jump_login(settings.output); !jump.empty()) return check_jump_host(jump);
    const Environment& environment = context_.environment;
    auto login = plain_login(settings.output, home_folder(), environment);
    if (!settings.status.succeeded() || !login) return run_system_ssh();
    mark_ = cache_file(environment, "needs-ssh",
                       fmt::format("{}@{}:{}", login->user, login->host_name, login->port));
    if (is_marked_for_ssh(mark_) || (login->may_ask_password && has_own_askpass(environment))) {
      return run_system_ssh();
    }
    route_->plain_login = std::move(login);
    run_libssh2();
  }

  void run_libssh2() {
    context_.ssh_routes[login_] = route_;
    PlainLogin login = route_->plain_login.value_or(PlainLogin{});
    login.looked_up = looked_up_;
    login.may_ask_password &= context_.prompts.can_ask();
    name_ = "libssh2";
    // The thread is detached, since nothing can cancel a name lookup. It may outlive this
    // transport.
    std::thread([this, socket = socket_, post = mailbox_.sender(), login = std::move(login)] {
      post([this, result = run_with_libssh2(login, kRemoteCommand, socket->get())] {
        if (result.end) return session_ended(*result.end);
        if (!result.files_to_look_up.empty())
          return or_end([&] { look_up_host(result.files_to_look_up.front()); });
        if (result.is_unfit) save_cache_file(mark_, "");
        or_end([this] { leave_to_ssh(); });
      });
    }).detach();
  }

  void leave_to_ssh() {
    if (context_.purpose == LoginPurpose::new_agent) route_->plain_login.reset();
    run_system_ssh();
  }

  void look_up_host(const std::string& file) {
    const auto keygen = find_system_program("ssh-keygen", context_.environment);
    if (!keygen || !route_->plain_login) return leave_to_ssh();
    const auto on_result = [this, file](const ToolResult& found) {
      // It exits with 1 if the file has nothing of the host.
      const bool has_read =
          found.status.signal == 0 && found.status.code <= 1 && found.error.empty();
      if (!has_read || !route_->plain_login) return or_end([this] { leave_to_ssh(); });
      looked_up_[file] = found.output;
      or_end([this] { run_libssh2(); });
    };
    ssh_ = context_.children.run_tool(
        {*keygen,
         {"ssh-keygen", "-F", route_->plain_login->known_name(), "-f", file},
         context_.environment},
        on_result);
  }

  void check_jump_host(const std::vector<std::string>& login) {
    const auto on_settings = [this, login](const ToolResult& settings) {
      if (master_ends_with_session(settings.output)) jump_without_master(login);
      or_end([this] { run_system_ssh(); });
    };
    ssh_ = context_.children.run_tool(ssh_request({"-G"}, login), on_settings);
  }

  // ssh passes no option on to a jump host's ssh, so this spells out the command that it makes of
  // ProxyJump. A shell runs that command, so the user's words reach it in variables.
  void jump_without_master(const std::vector<std::string>& login) {
    std::string option = "ProxyCommand=ssh -o ControlMaster=no -W '[%h]:%p'";
    for (const std::string& word : login) {
      const std::string name = fmt::format("PLATOON_JUMP_{}", route_->jump_variables.size());
      route_->jump_variables[name] = word;
      option += fmt::format(" \"${}\"", name);
    }
    route_->link_options.insert(route_->link_options.end(), {"-o", option});
  }

  void run_system_ssh() {
    context_.ssh_routes[login_] = route_;
    name_ = "ssh";
    std::vector<std::string> options = route_->link_options;
    Environment environment = route_->jump_variables;
    environment.insert(context_.environment.begin(), context_.environment.end());
    arrange_questions(options, environment);
    SpawnRequest request = ssh_request(std::move(options), login_);
    request.environment = std::move(environment);
    request.input = request.output = socket_->get();
    ssh_ = context_.children.run_tool(request,
                                      [this](const ToolResult& result) { session_ended(result); });
    socket_->close();
  }

  // The job process has no terminal, so ssh can ask only through a program.
  void arrange_questions(std::vector<std::string>& options, Environment& environment) const {
    if (has_own_askpass(environment)) return;
    if (!context_.prompts.direct_here(environment)) {
      options.insert(options.end(), {"-o", "BatchMode=yes"});
      // The ssh for a jump host gets none of these options.
      environment["SSH_ASKPASS_REQUIRE"] = "never";
    } else if (environment.emplace("DISPLAY", "none").second) {
      // Before OpenSSH 8.4, only a display makes ssh use the program.
      options.emplace_back("-x");
    }
  }

  void session_ended(const ToolResult& result) {
    // Nobody can log in to a launcher pod to accept a key, nor is there a file to keep it in.
    if (is_pod_ && result.error.find("Host key verification failed") != std::string::npos) {
      return end({Problem::Code::login_failed,
                  "its host key is not known, as an MPIJob has no known_hosts",
                  "give the image the SSH settings in Platoon's examples/kubernetes"});
    }
    end(explain_ssh_end(result.status, result.error, join(login_, " ")));
  }

  void end(const Problem& problem) {
    socket_->close();
    std::exchange(on_end_, nullptr)(problem);
  }

  TransportContext context_;
  std::vector<std::string> login_;
  bool is_pod_;
  std::shared_ptr<Fd> socket_;  // shared with libssh2's thread
  OnEnd on_end_;
  Mailbox mailbox_;
  Child ssh_;
  const char* name_ = "ssh";
  std::shared_ptr<SshRoute> route_;
  // Not part of the route, since a key may be revoked before the next login.
  std::map<std::string, std::string> looked_up_;
  std::string mark_;  // the file that says that this login needs the system's ssh
};

}  // namespace

std::unique_ptr<Transport> start_ssh_shell(const TransportContext& context,
                                           const config::Host& host, Fd socket,
                                           Transport::OnEnd on_end) {
  return std::make_unique<SshTransport>(context, host, std::move(socket), std::move(on_end));
}

}  // namespace platoon::launcher
