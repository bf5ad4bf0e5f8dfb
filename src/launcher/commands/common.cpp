#include "launcher/commands/common.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "base/problem.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "config/command_line.hpp"
#include "config/error.hpp"
#include "config/hosts/own_names.hpp"
#include "config/torchrun/torchrun_line.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/terminal/protocol.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {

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

std::vector<std::string> take_arguments(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto dashes = std::ranges::find(arguments, "--");
  const auto may_set_variable = [](const std::string& word) {
    return word.starts_with("-e") || word.starts_with("--env");
  };
  if (std::none_of(arguments.begin(), dashes, may_set_variable)) return arguments;
  try {
    const config::CommandLine line =
        arguments.front() == "torchrun"
            ? config::parse_torchrun_line({arguments.begin() + 1, arguments.end()}).platoon
            : config::parse_command_line(arguments);
    for (const config::Word& setting : line.values("env")) {
      const std::size_t bytes = setting.text.size() - (setting.text.find('=') + 1);
      for (auto word = arguments.begin(); word != dashes; ++word) {
        if (!word->ends_with(setting.text)) continue;
        std::fill_n(argv[1 + (word - arguments.begin())] + word->size() - bytes, bytes, '*');
      }
    }
  } catch (const config::Error&) {
    // The command reports the mistake, and ends.
  }
  return arguments;
}

int print(const std::string& text) {
  if (!write_all(STDOUT_FILENO, text)) throw_errno("cannot write to standard output");
  return kSuccess;
}

void say(const std::string& text) { write_all(STDERR_FILENO, platoon_message(text).text); }

std::size_t locate_job(std::vector<watch::KnownJob>& jobs, const std::string& wanted) {
  const std::size_t place = watch::place_of(jobs, wanted);
  const auto later = std::ranges::find_if(jobs, [&](const watch::KnownJob& other) {
    return other.view().name == wanted &&
           other.view().launched_at() > jobs[place].view().launched_at();
  });
  if (later != jobs.end()) say("passing over a later job: " + watch::describe_job(later->view()));
  return place;
}

watch::KnownJob find_job(const config::Query& query) {
  std::vector<watch::KnownJob> jobs = watch::list_jobs_for(query.job);
  const std::size_t place = locate_job(jobs, query.job);
  return std::move(jobs[place]);
}

void check_ranks(const watch::JobView& job, const config::Query& query) {
  const int size = job.world_size();
  if (size == 0 || !query.ranks) return;
  if (job.part && query.ranks->misses(0)) {
    const std::vector<int> own = job.ranks();
    if (std::ranges::any_of(own, [&](int rank) { return query.ranks->contains(rank); })) return;
    throw config::Error(fmt::format("{} has only {}; each other host has a job of its own",
                                    watch::title_of(job), describe_ranks(own)));
  }
  if (!query.ranks->misses(size)) return;
  throw config::Error(fmt::format("{} has no rank {}; its last is {}", watch::title_of(job),
                                  query.ranks->describe(), size - 1));
}

int exit_code_of(const watch::JobView& job) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (signal_name(signal) == job.exit().signal) return kStoppedBySignal + signal;
  }
  return job.exit().code.value_or(job.state == "lost" ? kOtherFailure : kWorkerFailed);
}

config::Invocation read_invocation(config::LaunchContext context) {
  context.host_name = this_host_name();
  context.pid = ::getpid();
  config::OwnNames own_names(context.host_name, context.environment);
  context.is_own_name = [&](const std::string& name) { return own_names.contains(name); };
  context.resolves_here = [&](const std::string& name) { return own_names.resolves_here(name); };
  return config::load(context, [](const std::string& warning) { say("warning: " + warning); });
}

int with_invocation(std::vector<std::string> arguments,
                    const std::function<int(const config::Invocation&)>& command) {
  return reporting_errors([&] {
    const Environment environment = current_environment();
    return command(
        read_invocation({std::move(arguments), environment, working_folder(environment)}));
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
  } catch (const ProblemError& error) {
    say(error.what());
    return kSystemFailed;
  } catch (const std::exception& error) {
    say(std::string("internal error: ") + error.what());
    return kOtherFailure;
  }
}

}  // namespace platoon::launcher
