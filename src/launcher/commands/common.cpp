#include "launcher/commands/common.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "config/error.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/terminal/protocol.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;

// The path as the user's shell has it. Hosts often share that path, through a link to a mount whose
// own path differs from one to the next.
std::string working_folder(const Environment& environment) {
  const fs::path logical = value_of(environment, "PWD");
  std::error_code error;
  if (logical.is_absolute() && fs::equivalent(logical, ".", error)) return logical;
  const fs::path physical = fs::current_path(error);
  if (error) throw std::system_error(error, "cannot find the working folder");
  return physical;
}

}  // namespace

int print(const std::string& text) {
  if (!write_all(STDOUT_FILENO, text)) throw_errno("cannot write to standard output");
  return kSuccess;
}

void say(const std::string& text) { write_all(STDERR_FILENO, platoon_message(text).text); }

watch::KnownJob find_job(const config::Query& query) {
  std::vector<watch::KnownJob> others = watch::list_jobs();
  watch::KnownJob job = watch::take_job(others, query.job);
  const auto later = std::ranges::find_if(others, [&](const watch::KnownJob& other) {
    return other.view().name == query.job && other.view().started_at > job.view().started_at;
  });
  if (later != others.end()) say("passing over a later job: " + watch::describe_job(later->view()));
  return job;
}

int with_invocation(std::vector<std::string> arguments,
                    const std::function<int(const config::Invocation&)>& command) {
  return reporting_errors([&] {
    const Environment environment = current_environment();
    return command(config::load({std::move(arguments), environment, working_folder(environment),
                                 this_host_name(), ::getpid()},
                                [](const std::string& warning) { say("warning: " + warning); }));
  });
}

int reporting_errors(const std::function<int()>& command) {
  try {
    return command();
  } catch (const config::Error& error) {
    say(error.what());
    return kBadInput;
  } catch (const std::system_error& error) {
    say(error.what());
    return kSystemFailed;
  } catch (const std::exception& error) {
    say(std::string("internal error: ") + error.what());
    return kOtherFailure;
  }
}

}  // namespace platoon::launcher
