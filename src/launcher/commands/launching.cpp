#include "launcher/commands/launching.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <fmt/core.h>

#include "base/process.hpp"
#include "base/text.hpp"
#include "config/error.hpp"
#include "config/help/pages.hpp"
#include "config/help/screens.hpp"
#include "config/options.hpp"
#include "config/planning/describe.hpp"
#include "config/torchrun/torchrun_line.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/launch_code.hpp"
#include "launcher/commands/remote_jobs.hpp"
#include "launcher/installation.hpp"
#include "launcher/job/frameworks/framework_setup.hpp"
#include "launcher/job/job.hpp"
#include "launcher/job/logs/job_record.hpp"
#include "launcher/job/start/shell_limits.hpp"
#include "launcher/job/start/user_controller.hpp"
#include "launcher/queue/foreground_job.hpp"
#include "launcher/queue/queue_client.hpp"
#include "launcher/slurm/sbatch.hpp"
#include "launcher/slurm/sbatch_options.hpp"
#include "launcher/slurm/slurm_job.hpp"
#include "launcher/terminal/front_end.hpp"
#include "launcher/terminal/job_process.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {
namespace {

// `platoon-launcher ps` would start a job, which would fail and become the latest.
void check_not_a_command(const config::Plan& plan) {
  const std::string& name = plan.command.experiment;
  const config::Page* page = config::find_page(name);
  if (page != nullptr && page->is_command && plan.workdir.is_default() &&
      form_of_program(name + "_worker") == ProgramForm::none) {
    throw config::Error("there is no experiment " + name + " here; did you mean `platoon " + name +
                        "`?");
  }
}

void prepare_to_detach(const config::Plan& plan) {
  // A reader of any other inherited descriptor would otherwise wait until the job ends.
  close_other_descriptors();
  struct stat input {};
  if (plan.input_rank.value && ::fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode)) {
    say("warning: with --detach, standard input is left unread; give it to `platoon attach`");
  }
}

const char* page_of(config::Verb verb) {
  constexpr const char* kPages[] = {"run", "submit", "sweep", "torchrun"};
  return kPages[static_cast<int>(verb)];
}

bool is_option_variable(const std::string& name) {
  return name == "PLATOONRC" || config::is_torchrun_variable(name) ||
         (name.starts_with("PLATOON_") &&
          std::ranges::any_of(config::options(), [&](const config::Option& option) {
            return option.variable_name() == name;
          }));
}

// A rerun has the options of its first launch, and all other variables of its caller.
Environment environment_for(Submission& submission, bool is_repeated) {
  Environment environment = current_environment();
  if (is_repeated) {
    std::erase_if(environment,
                  [](const auto& variable) { return is_option_variable(variable.first); });
    environment.insert(submission.option_variables.begin(), submission.option_variables.end());
    environment["PWD"] = submission.folder;
  }
  for (const auto& variable : environment) {
    if (is_option_variable(variable.first)) submission.option_variables.insert(variable);
  }
  return environment;
}

void find_earlier_job(Launch& launch, bool is_repeated) {
  std::string& after = launch.submission.after;
  const std::string wanted = !is_repeated    ? launch.job.plan.after.value
                             : after.empty() ? ""
                                             : latest_rerun_of(after);
  if (wanted.empty()) return;
  const watch::KnownJob earlier = find_job({.job = wanted});
  launch.job.after = after = earlier.view().id;
  launch.after_folder = earlier.view().folder;
  launch.after_title = watch::title_of(earlier.view());
}

bool may_wait(const Launch& launch) {
  return launch.job.plan.wait.value || !launch.job.after.empty();
}

int run_here(Launch launch) {
  const config::Plan& plan = launch.job.plan;
  const bool needs_allocator = may_wait(launch) || plan.gpus.value > 0;
  if (!needs_allocator) store_launch(launch, /*must_last=*/false);
  if (plan.detach.value) prepare_to_detach(plan);
  const auto job_process = [&](Fd front_end) {
    // A queue that this starts is to inherit the command's limits, which the next call raises.
    Fd loan;
    std::string why_not;
    try {
      loan = borrow_links(launch);
    } catch (const std::runtime_error& error) {
      why_not = error.what();
    }
    return run_job_process(std::move(front_end), [&](auto& loop, auto& children, auto& console) {
      if (plan.quiet.value) console.be_quiet();
      if (plan.timestamps.value) console.show(ShowTimes{});
      if (!why_not.empty()) console.say("warning: going on without --linger: " + why_not);
      std::optional<LingerClient> client;
      LingerClient* lingering = loan ? &client.emplace(loop, console, std::move(loan)) : nullptr;
      if (needs_allocator)
        return wait_and_run(loop, children, console, std::move(launch), lingering);
      const auto carrier = client ? client->carrier(/*is_for_workers=*/true) : nullptr;
      return run_job(loop, children, console, launch.job, carrier).code;
    });
  };
  return run_behind_front_end(job_process, [&] { dismiss_agents(plan, launch.job.id); });
}

// salloc and srun set SLURM_JOB_ID too, but not ENVIRONMENT.
bool is_in_batch_script() {
  const Environment environment = current_environment();
  return environment.contains("SLURM_JOB_ID") && value_of(environment, "ENVIRONMENT") == "BATCH";
}

int hand_to_queue(Launch launch) {
  const config::Plan plan = launch.job.plan;
  const std::string what =
      launch.is_sweep() ? count_of(launch.submission.sweep.runs.size(), "run") + " of " : "";
  const std::string name = launch.job.name();
  watch::IndexEntry job{launch.job.id};
  std::string where;
  try {
    if (plan.slurm.value) {
      const SlurmReceipt receipt = submit_to_slurm(std::move(launch));
      if (!receipt.remarks.empty()) say(receipt.remarks);
      job.folder = receipt.log_folder;
      where = " as Slurm's job " + receipt.slurm_job;
    } else {
      job.folder = submit_to_queue(std::move(launch));
    }
  } catch (const ProblemError& refusal) {
    say(refusal.what());
    return refusal.problem.is_lack() ? kBadInput : kSystemFailed;
  }
  if (!plan.quiet.value)
    say(fmt::format("queued {}{} ({}){}; logs in {}", what, name, job.id, where, job.folder));
  if (plan.detach.value && is_in_batch_script()) {
    say("warning: Slurm ends this job when the batch script ends; end the script with `platoon "
        "wait " +
        job.id + "`");
  }
  return plan.detach.value ? print(job.id + "\n") : follow_own_sweep(job, plan.quiet.value);
}

// Every process that a job starts ends with it, and so may the copy of the project that it runs in.
void prepare_inner_launch(JobSpec& job) {
  std::string& logs = job.plan.log_dir.value;
  logs = std::filesystem::weakly_canonical(logs);
  if (!job.plan.detach.value || job.plan.slurm.value) return;
  say("warning: this job cannot outlast the job that launches it; end that with `platoon wait " +
      job.id + "`, or queue this one from outside with --after");
}

int start(Launch launch, const std::optional<Repetition>& repetition) {
  JobSpec& job = launch.job;
  check_not_a_command(job.plan);
  if (job.plan.slurm.value) check_fit_for_slurm(launch);
  if (!launch.submission.code.snapshot) check_user_controller(job.plan, launch.environment);
  find_earlier_job(launch, repetition.has_value());
  job.id = random_id(12);
  job.launched_ms = link::unix_milliseconds();
  job.shell = shell_limits();
  if (launch.is_sweep()) job.sweep_name = config::name_of_sweep(job.plan, launch.submission.sweep);
  if (may_wait(launch)) job.queued_at = utc_now();
  if (repetition) job.rerun_of = repetition->rerun_of;
  if (repetition && repetition->is_one_of_several) {
    if (!may_wait(launch)) {
      throw config::Error(
          fmt::format("{} does not go through the queue; rerun it alone", job.rerun_of));
    }
    job.plan.detach.value = true;
  }
  if (launch.environment.contains("PLATOON_JOB_ID")) prepare_inner_launch(job);
  choose_code(launch, repetition.has_value());
  const bool needs_queue = launch.is_sweep() || (may_wait(launch) && job.plan.detach.value);
  return needs_queue ? hand_to_queue(std::move(launch)) : run_here(std::move(launch));
}

config::Invocation invocation_of(Submission& submission, const Environment& environment,
                                 bool is_repeated) {
  config::Invocation invocation = read_invocation({.arguments = submission.arguments,
                                                   .environment = environment,
                                                   .working_folder = submission.folder,
                                                   .verb = submission.verb,
                                                   .files = &submission.files,
                                                   .is_repeated = is_repeated});
  adapt_to_framework(invocation.plan);
  return invocation;
}

Launch launch_handed_to_slurm(const std::string& id) {
  std::optional<Submission> submission = load_submission(id);
  if (!submission) {
    throw config::Error(fmt::format(
        "{} has no {}; with --slurm, set XDG_STATE_HOME to a folder that the nodes share",
        this_host_name(), (watch::state_folder("submissions") / id).string()));
  }
  if (::chdir(submission->folder_to_enter().c_str()) != 0)
    throw_errno("cannot enter the job's folder " + submission->folder);
  const Environment environment = environment_for(*submission, /*is_repeated=*/true);
  Environment for_plan = environment;
  leave_hosts_to_slurm(for_plan);
  config::Plan plan = invocation_of(*submission, for_plan, /*is_repeated=*/true).plan;
  return {std::move(*submission), {std::move(plan)}, environment};
}

}  // namespace

std::optional<config::Plan> stored_plan(Submission submission) {
  try {
    const Environment environment = environment_for(submission, /*is_repeated=*/true);
    return invocation_of(submission, environment, /*is_repeated=*/true).plan;
  } catch (const config::Error&) {
    return std::nullopt;
  }
}

int slurm_job_main(const watch::IndexEntry& job, const std::string& state_home) {
  // sbatch's --export may have dropped the variable. There is no other thread yet.
  if (watch::state_folder("slurm").parent_path().parent_path() != state_home)
    ::setenv("XDG_STATE_HOME", state_home.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  return run_slurm_job(launch_handed_to_slurm(job.id), job);
}

int slurm_end_main(const watch::IndexEntry& job) {
  return tell_of_slurm_end(launch_handed_to_slurm(job.id), job);
}

int launch(Submission submission, const std::optional<Repetition>& repetition) {
  const bool is_repeated = repetition.has_value();
  Environment environment = environment_for(submission, is_repeated);
  if (!is_repeated) submission.folder = working_folder(environment);
  config::Invocation invocation = invocation_of(submission, environment, is_repeated);
  if (!is_repeated) submission.sweep = std::move(invocation.sweep);
  switch (invocation.action) {
    case config::Invocation::Action::help:
      return print(config::short_help(page_of(submission.verb)));
    case config::Invocation::Action::version:
      return print("platoon " + version() + "\n");
    case config::Invocation::Action::dry_run:
      return print(config::describe_as_table(invocation.plan, submission.sweep));
    case config::Invocation::Action::dry_run_json:
      return print(config::describe_as_json(invocation.plan, submission.sweep));
    case config::Invocation::Action::run:
      break;
  }
  if (!is_repeated) report_lost_jobs();
  return start({std::move(submission), {std::move(invocation.plan)}, std::move(environment)},
               repetition);
}

int run_command(const std::vector<std::string>& arguments) {
  return reporting_errors([&] { return launch({config::Verb::run, arguments}); });
}

int submit_command(const std::vector<std::string>& arguments) {
  return launch({config::Verb::submit, arguments});
}

int torchrun_command(const std::vector<std::string>& arguments) {
  return launch({config::Verb::torchrun, arguments});
}

int sweep_command(const std::vector<std::string>& arguments) {
  return launch({config::Verb::sweep, arguments});
}

}  // namespace platoon::launcher
