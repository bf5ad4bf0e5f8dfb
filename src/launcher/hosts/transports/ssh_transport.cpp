#include <pwd.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/text.hpp"
#include "launcher/hosts/transports/libssh2_session.hpp"
#include "launcher/hosts/transports/prompts.hpp"
#include "launcher/hosts/transports/ssh_advice.hpp"
#include "launcher/hosts/transports/ssh_settings.hpp"
#include "launcher/hosts/transports/transport.hpp"

namespace platoon::launcher {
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

// Asks ssh for the host's settings, lets libssh2 try if they are plain, and else runs ssh itself.
// Its steps share ownership of it, so that one can end after the transport has been given up.
class SshLogin : public std::enable_shared_from_this<SshLogin> {
 public:
  SshLogin(const TransportContext& context, const config::Host& host, Fd socket,
           Transport::OnEnd on_end)
      : context_(context),
        login_(login_arguments(host)),
        is_pod_(host.is_pod),
        socket_(std::move(socket)),
        on_end_(std::move(on_end)) {}

  void start() {
    ssh_pid_ = context_.children.run_tool(ssh_request({"-G"}),
                                          [self = shared_from_this()](const ToolResult& settings) {
                                            self->step([&] { self->choose_way_in(settings); });
                                          });
  }

  void give_up() {
    on_end_ = nullptr;
    // ssh leads its own process group, which holds any proxy command too.
    if (ssh_pid_ != 0) ::kill(-ssh_pid_, SIGKILL);
  }

  const char* name() const { return name_; }

 private:
  // Runs what follows a finished step, unless the transport has been given up.
  void step(const Callback& next) {
    ssh_pid_ = 0;
    if (!on_end_) return;
    try {
      next();
    } catch (const std::system_error& error) {
      end({error.what()});
    }
  }

  SpawnRequest ssh_request(std::vector<std::string> options) const {
    const auto ssh = find_system_program("ssh", context_.environment);
    if (!ssh) throw std::runtime_error("there is no ssh on the launcher; install OpenSSH's client");
    options.insert(options.begin(), {"ssh", "-T"});
    options.insert(options.end(), login_.begin(), login_.end());
    return {.path = *ssh, .arguments = std::move(options), .environment = context_.environment};
  }

  void choose_way_in(const ToolResult& settings) {
    master_persists_ = settings.output.find("\ncontrolpersist no\n") == std::string::npos;
    auto login = plain_login(settings.output, home_folder());
    if (!settings.status.succeeded() || !login) return run_system_ssh();
    name_ = "libssh2";
    // Detached, since nothing can cancel a name lookup. The loop lives as long as the process.
    std::thread([self = shared_from_this(), login = std::move(*login)]() mutable {
      auto result = run_with_libssh2(login, kRemoteCommand, self->socket_.get());
      EventLoop& loop = self->context_.loop;
      loop.post([self = std::move(self), result = std::move(result)] {
        self->step([&] { result ? self->session_ended(*result) : self->run_system_ssh(); });
      });
    }).detach();
  }

  void run_system_ssh() {
    name_ = "ssh";
    // A forwarding or a command from the user's configuration belongs to their own logins.
    std::vector<std::string> options{"-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none"};
    // A master that does not go into the background would end with the job, and cut off all who
    // had come to share it.
    if (!master_persists_) options.insert(options.end(), {"-o", "ControlMaster=no"});
    Environment environment = context_.environment;
    arrange_questions(options, environment);
    SpawnRequest request = ssh_request(std::move(options));
    request.environment = std::move(environment);
    request.arguments.emplace_back(kRemoteCommand);
    request.input = request.output = socket_.get();
    ssh_pid_ =
        context_.children.run_tool(request, [self = shared_from_this()](const ToolResult& result) {
          self->step([&] { self->session_ended(result); });
        });
    socket_.close();
  }

  // The job process has no terminal, so ssh can ask only through a program.
  void arrange_questions(std::vector<std::string>& options, Environment& environment) const {
    const std::string wish = value_of(environment, "SSH_ASKPASS_REQUIRE");
    const bool has_own_program =
        environment.contains("SSH_ASKPASS") &&
        (wish == "force" || (wish == "prefer" && environment.contains("DISPLAY")));
    if (has_own_program) return;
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
      return end(
          {"its host key is not known, as an MPIJob has no known_hosts; give the image the "
           "SSH settings in Platoon's examples/kubernetes"});
    }
    end(explain_ssh_end(result.status, result.error, join(login_, " ")));
  }

  void end(const TransportEnd& how) {
    socket_.close();
    if (on_end_) std::exchange(on_end_, nullptr)(how);
  }

  TransportContext context_;
  std::vector<std::string> login_;
  bool is_pod_;
  Fd socket_;
  Transport::OnEnd on_end_;
  const char* name_ = "ssh";
  pid_t ssh_pid_ = 0;
  bool master_persists_ = false;
};

class SshTransport final : public Transport {
 public:
  explicit SshTransport(std::shared_ptr<SshLogin> login) : login_(std::move(login)) {
    login_->start();
  }
  ~SshTransport() override { login_->give_up(); }

  std::string name() const override { return login_->name(); }

 private:
  std::shared_ptr<SshLogin> login_;
};

}  // namespace

std::unique_ptr<Transport> start_ssh_shell(const TransportContext& context,
                                           const config::Host& host, Fd socket,
                                           Transport::OnEnd on_end) {
  return std::make_unique<SshTransport>(
      std::make_shared<SshLogin>(context, host, std::move(socket), std::move(on_end)));
}

}  // namespace platoon::launcher
