#include "launcher/terminal/job_process.hpp"

#include <csignal>

#include <fmt/core.h>

namespace platoon::launcher {

int run_job_process(Fd front_end,
                    const std::function<ExitCode(EventLoop&, Children&, Console&)>& work) {
  raise_open_file_limit();
  EventLoop loop;
  Children children(loop);
  Console console(loop, std::move(front_end));
  ExitCode code = kOtherFailure;
  try {
    code = work(loop, children, console);
  } catch (const std::runtime_error& error) {
    console.say(error.what());
    code = kSystemFailed;
  } catch (const std::exception& error) {
    console.say(fmt::format("internal error: {}", error.what()));
  }
  const int status = console.stop_signal() == 0 ? code : kStoppedBySignal + console.stop_signal();
  if (console.may_be_stuck) console.show(Exiting{status});
  console.flush();
  // Destroying the loop makes its signals deadly again, and a late one must not replace `code`.
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
  return status;
}

}  // namespace platoon::launcher
