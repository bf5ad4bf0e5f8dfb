#include "launcher/terminal/front_end.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <thread>

#include "base/process.hpp"
#include "base/wire.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/terminal/input_reader.hpp"
#include "launcher/terminal/live_screen.hpp"
#include "launcher/terminal/printer.hpp"
#include "launcher/terminal/protocol.hpp"
#include "link/frames.hpp"

namespace platoon::launcher {
namespace {

// How long a reader that has stalled may hold up a launcher that was told to stop.
constexpr std::chrono::seconds kLastOutputTimeout{1};

// A signal that the caller ignores, as `nohup` and a script's background jobs do, stays ignored.
sigset_t signals_to_watch() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigaddset(&signals, kWithdrawalSignal);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGUSR1, SIGUSR2}) {
    struct sigaction inherited {};
    ::sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  return signals;
}

Sender sender_of(const siginfo_t& signal) {
  if (signal.si_code == SI_KERNEL) return Sender::keyboard;
  const std::string name =
      read_file_or_empty("/proc/" + std::to_string(signal.si_pid) + "/comm", 16);
  return name.starts_with("slurmstepd") ? Sender::slurm : Sender::process;
}

[[noreturn]] void die_of(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  ::_exit(128 + signal);  // process 1 of a container cannot kill itself
}

// Printing may block for as long as the reader likes, so signals have a thread of their own.
class FrontEnd {
 public:
  FrontEnd(Fd socket, pid_t job, const sigset_t& signals)
      : socket_(std::move(socket)),
        job_(job),
        signals_(signals),
        printer_(/*raises_sigpipe=*/sigismember(&signals, SIGPIPE) == 1) {}

  int run(const std::function<void()>& on_killed) {
    std::thread signal_thread([this] { relay_signals(); });
    print_until_job_ends();
    screen_.reset();
    printed_all_ = true;
    ::pthread_kill(signal_thread.native_handle(), SIGCHLD);
    signal_thread.join();
    if (status_->signal != 0 && on_killed) on_killed();
    if (stop_signal_ != 0) die_of(stop_signal_);
    if (status_->signal == 0) return status_->code;
    write_all(STDERR_FILENO, "platoon: the job process " + status_->describe() +
                                 "; the agents are stopping the workers\n");
    return kOtherFailure;
  }

 private:
  void print_until_job_ends() {
    link::FrameReader frames;
    char buffer[65536];
    while (true) {
      const auto [socket_is_readable, input] = input_.wait(socket_.get(), printer_.draw_footer());
      if (input) {
        printer_.note_input(*input);
        send(link::Input{*input});
      }
      if (!socket_is_readable) continue;
      const ssize_t count = TEMP_FAILURE_RETRY(::read(socket_.get(), buffer, sizeof buffer));
      if (count <= 0) return printer_.erase_footer();
      frames.append({buffer, static_cast<std::size_t>(count)});
      while (const auto frame = frames.next()) {
        std::visit([this](const auto& body) { this->on(body); }, wire::decode<ToFrontEnd>(*frame));
      }
    }
  }

  void on(const auto& printable) { printer_.show(printable); }
  void on(const WantInput&) { input_.want(); }

  void on(const ScreenFrame& frame) {
    printer_.erase_footer();
    try {
      if (!screen_) screen_.emplace();
      screen_->draw(frame.text);
    } catch (const std::system_error&) {
      // Nobody sees the frames any more, which ends the command as a closed pipe does.
      ::kill(::getpid(), sigismember(&signals_, SIGPIPE) == 1 ? SIGPIPE : SIGTERM);
    }
  }

  void on(const Question& question) {
    screen_.reset();  // it would take the answer's keys
    printer_.erase_footer();
    ++questions_;
    send(ask_on_terminal(question, socket_.get(), [this] { return withdrawn_ == questions_; }));
  }

  void on(const Detached& detached) {
    // If the user has asked for a stop meanwhile, the front end stays to show its result.
    if (stop_signal_ != 0) return;
    printer_.erase_footer();
    write_all(STDOUT_FILENO, detached.job_id + "\n");
    ::_exit(kSuccess);
  }

  void on(const Exiting& exiting) {
    printer_.erase_footer();
    if (stop_signal_ != 0) die_of(stop_signal_);
    if (exiting.code > kStoppedBySignal) die_of(exiting.code - kStoppedBySignal);
    ::_exit(exiting.code);
  }

  // Never waits: the socket holds more than the few pieces of input that are ever asked for.
  void send(const ToJob& message) {
    const std::string frame = link::frame(wire::encode(message));
    const std::lock_guard lock(sending_);
    ::send(socket_.get(), frame.data(), frame.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  void relay_signals() {
    const timespec timeout{.tv_sec = kLastOutputTimeout.count()};
    while (!status_ || !printed_all_) {
      const bool only_output_is_left = status_ && stop_signal_ != 0;
      siginfo_t details{};
      const int signal =
          ::sigtimedwait(&signals_, &details, only_output_is_left ? &timeout : nullptr);
      if (signal < 0) {
        if (errno == EAGAIN) die_of(stop_signal_);
      } else if (signal == SIGCHLD) {
        reap_job();
      } else if (signal == kWithdrawalSignal) {
        withdrawn_ = details.si_value.sival_int;
      } else {
        if (stop_signal_ == 0 && !is_for_workers(signal)) stop_signal_ = signal;
        send(Signalled{signal, sender_of(details)});
        // A job process that is stopped by SIGSTOP could not act on the message.
        if (!status_) ::kill(job_, SIGCONT);
      }
    }
  }

  void reap_job() {
    int wait_status = 0;
    if (::waitpid(job_, &wait_status, WNOHANG) <= 0) return;
    const ExitStatus status = ExitStatus::from_wait_status(wait_status);
    if (stop_signal_ == 0 && status.code > kStoppedBySignal) {
      stop_signal_ = status.code - kStoppedBySignal;
    }
    status_ = status;
  }

  Fd socket_;
  pid_t job_;
  sigset_t signals_;
  Printer printer_;
  std::optional<LiveScreen> screen_;
  InputReader input_;
  std::mutex sending_;
  int questions_ = 0;
  std::atomic<int> withdrawn_ = 0;
  std::atomic<bool> printed_all_ = false;
  std::atomic<int> stop_signal_ = 0;
  std::optional<ExitStatus> status_;  // the signal thread's until it is joined
};

}  // namespace

void leave_terminal() {
  ::setsid();
  const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null.get(), fd);
  // `killall -USR1` reaches the front end too, which passes it on; the workers should get it once.
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
}

int run_behind_front_end(const std::function<int(Fd front_end)>& job,
                         const std::function<void()>& on_killed) {
  // A standard stream that the caller closed must not become one of Platoon's own descriptors.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  has_terminal();
  prints_to_screen();
  auto [front_end_side, job_side] = make_socket_pair();
  std::signal(SIGCHLD, SIG_DFL);
  const sigset_t signals = signals_to_watch();
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  const pid_t pid = ::fork();
  if (pid < 0) throw_errno("cannot start the job process");
  if (pid == 0) {
    front_end_side.close();
    leave_terminal();
    // Not `exit`: a thread may still be in a name lookup that nothing can cancel.
    ::_exit(job(std::move(job_side)));
  }
  job_side.close();
  std::signal(SIGXFSZ, SIG_IGN);
  Footer::erase_on(SIGTSTP);
  return FrontEnd(std::move(front_end_side), pid, signals).run(on_killed);
}

}  // namespace platoon::launcher
