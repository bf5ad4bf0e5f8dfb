#include "launcher/terminal/job_process.hpp"

#include <fmt/core.h>

namespace platoon::launcher {

int run_job_process(Fd front_end,
                    const std::function<ExitCode(EventLoop&, Children&, Console&)>& work) {
  raise_open_file_limit();
  // Never destroyed: a connection's thread that outlives the job may still post to the loop.
  EventLoop& loop = *new EventLoop;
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
  console.flush();
  return code;
}

}  // namespace platoon::launcher
