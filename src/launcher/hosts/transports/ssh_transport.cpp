// The SSH transport. It asks ssh for the host's settings, tries libssh2 if they are plain, and
// otherwise runs ssh itself.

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

class SshTransport final : public Transport {
 public:
  SshTransport(const TransportContext& context, const config::Host& host, Fd socket, OnEnd on_end)
      : context_(context),
        login_(login_arguments(host)),
        is_pod_(host.is_pod),
        socket_(std::make_shared<Fd>(std::move(socket))),
        on_end_(std::move(on_end)),
        mailbox_(context.loop) {
    ssh_ = context_.children.run_tool(ssh_request({"-G"}), [this](const ToolResult& settings) {
      or_end([&] { choose_client(settings); });
    });
  }

  // ssh leads its own process group, which holds any proxy command too.
  ~SshTransport() override { ssh_.signal_group(SIGKILL); }

  std::string name() const override { return name_; }

 private:
  void or_end(const Callback& start_next) {
    try {
      start_next();
    } catch (const std::system_error& error) {
      end(problem_of(error, Problem::Code::login_failed));
    }
  }

  SpawnRequest ssh_request(std::vector<std::string> options) const {
    const auto ssh = find_system_program("ssh", context_.environment);
    if (!ssh) {
      throw ProblemError(Problem::Code::login_failed, "there is no ssh on the launcher",
                         "install OpenSSH's client");
    }
    options.insert(options.begin(), {"ssh", "-T"});
    options.insert(options.end(), login_.begin(), login_.end());
    return {.path = *ssh, .arguments = std::move(options), .environment = context_.environment};
  }

  void choose_client(const ToolResult& settings) {
    master_persists_ = settings.output.find("\ncontrolpersist no\n") == std::string::npos;
    auto login = plain_login(settings.output, home_folder());
    if (!settings.status.succeeded() || !login) return run_system_ssh();
    name_ = "libssh2";
    // The thread is detached, since nothing can cancel a name lookup. It may outlive this
    // transport.
    std::thread([this, socket = socket_, post = mailbox_.sender(), login = std::move(*login)] {
      post([this, result = run_with_libssh2(login, kRemoteCommand, socket->get())] {
        result ? session_ended(*result) : or_end([this] { run_system_ssh(); });
      });
    }).detach();
  }

  void run_system_ssh() {
    name_ = "ssh";
    // A forwarding or a command from the user's configuration belongs to their own logins.
    std::vector<std::string> options{"-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none"};
    // A control master without ControlPersist would end with the job, and cut off the other
    // sessions that share it.
    if (!master_persists_) options.insert(options.end(), {"-o", "ControlMaster=no"});
    Environment environment = context_.environment;
    arrange_questions(options, environment);
    SpawnRequest request = ssh_request(std::move(options));
    request.environment = std::move(environment);
    request.arguments.emplace_back(kRemoteCommand);
    request.input = request.output = socket_->get();
    ssh_ = context_.children.run_tool(request,
                                      [this](const ToolResult& result) { session_ended(result); });
    socket_->close();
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
  bool master_persists_ = false;
};

}  // namespace

std::unique_ptr<Transport> start_ssh_shell(const TransportContext& context,
                                           const config::Host& host, Fd socket,
                                           Transport::OnEnd on_end) {
  return std::make_unique<SshTransport>(context, host, std::move(socket), std::move(on_end));
}

}  // namespace platoon::launcher
