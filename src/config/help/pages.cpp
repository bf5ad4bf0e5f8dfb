#include "config/help/pages.hpp"

#include <fmt/core.h>

#include "config/help/bench_options.hpp"
#include "config/query.hpp"
#include "config/torchrun_options.hpp"

namespace platoon::config {
namespace {

constexpr const char* kJobNote =
    R"(JOB is a name (its running or latest job), an id or its first 4 or more digits,
`latest`, the path of a log folder, or SWEEP.N for one run of a sweep.)";

constexpr const char* kExitStatus = R"(  0  Success
  1  A worker or the controller failed
  2  Bad arguments or configuration
  3  A host, SSH or the system failed
  4  Anything else
)";

Page run_page() {
  return {
      .name = "run",
      .summary = "start a job, with one worker for each GPU of each host",
      .examples = R"(  platoon run -- python train.py              on each GPU here
  platoon run -H a,b -n 4 -- python train.py  on 4 GPUs of each host
  platoon-launcher lstm -D cuda0 cuda1        the same; runs lstm_worker.py
)",
      .usage =
          "platoon run [options] -- PROGRAM [ARG...]\n"
          "platoon run EXPERIMENT [options]",
      .options = options(),
      .common_options = {"hosts", "devices", "per-host", "cpu", "env", "detach", "dry-run"},
      .sections = {
          {"Description",
           R"(Starts the workers, here or over SSH, and prints their output. If one fails,
it stops the others and reports the cause. It is also called platoon-launcher.

All that follows -- reaches PROGRAM unchanged. EXPERIMENT names files in the
working folder: the worker is the executable EXPERIMENT_worker, or else
EXPERIMENT_worker.py, and the controller, if there is one, is
EXPERIMENT_controller or EXPERIMENT_controller.py. A list such as that of -H
takes every word up to the next option, so put the experiment first.

A DURATION is seconds, or has units: 90, 10m, 1h30m, 2d.
)"},
          {"Hosts", R"(Separate hosts by commas or spaces. Ranks follow their order.

  node1, 10.0.0.7, [2001:db8::7]  A name, an SSH alias or an address
  ada@node1                       As this user
  node1:4                         With 4 workers, whatever -n says
  node1:cuda[0,1]                 With one worker on each of these devices
  ssh://ada@node1:2222            Through this port
  n[01-16,20]                     A range; quote it in a shell

Inside a scheduler's allocation, the hosts default to those allocated.
)"},
          {"Devices", R"(Each device is one worker, so a device named twice is shared by two.

  cuda2, cuda:2, gpu2     An NVIDIA GPU, numbered as by nvidia-smi
  GPU-<uuid>, MIG-<uuid>  A GPU or MIG instance
  rocm0, xpu0, opencl0:1  AMD, Intel and OpenCL devices
  cpu, cpu0               No GPU
  cuda[0-3]               A range
)"},
          {"Environment",
           R"(An option marked * can also be set by a variable, such as PLATOON_PER_HOST for
--per-host, or by a key in an rc file: see `platoon help platoonrc`.
PLATOON_DEVICES gives the devices of the host on which it is set.

Workers get the launcher's working folder and environment, less what belongs
to one machine or login. They also get torchrun's variables, such as RANK,
LOCAL_RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT, and PLATOON_JOB_ID,
PLATOON_JOB_DIR, PLATOON_DEVICE and PLATOON_DEVICE_INDEX.
)"},
          {"Files", R"(Each job's logs go to PLATOON_LOGS/NAME/DATE_TIME/ on the launcher's host,
with a link named latest beside it.

  worker_DEVICE.out, .err  An exact copy of each worker's output
  job.json                 The plan and the outcome
  events.jsonl             What happened, and when
)"},
          {"Exit status", kExitStatus}}};
}

Page submit_page() {
  return {.name = "submit",
          .summary = "queue a job, to start when its GPUs are free",
          .examples = R"(  platoon submit -- python train.py               on any one free GPU
  platoon submit --gpus 8 -- python train.py      on any eight
  platoon submit --after train -- python test.py  once train succeeds
)",
          .usage = "platoon submit [run's options] -- PROGRAM [ARG...]",
          .note = R"(The same as `platoon run --wait --detach --snapshot`, with one GPU unless the
options choose devices. Prints the job's id, and returns once it is queued. The
job runs the code as it is now. `platoon ps` shows why it waits.

It reads the same options and files as any job: see `platoon help run`.
)"};
}

Page sweep_page() {
  return {
      .name = "sweep",
      .summary = "queue one run for each combination of values",
      .examples = R"(  platoon sweep --each lr=0.1,0.01 --each n=1..5 -- python t.py {lr} {n}
  platoon sweep --table runs.csv --gpus 2 --detach -- python t.py --lr {lr}
)",
      .usage = "platoon sweep --each NAME=V,V... [run's options] -- PROGRAM [ARG...]",
      .note = R"({NAME} is replaced in the arguments and in the values of -e, --name and --fetch.
Each run gets one GPU unless the options choose devices; with --cpu it takes -n
of a host's workers. All runs use one snapshot of the code. Exits with 0 if all
succeed. For the other options, see `platoon help run`.
)",
      .options = sweep_options().first(sweep_options().size() - options().size())};
}

Page torchrun_page() {
  return {
      .name = "torchrun",
      .summary = "start a job with torchrun's command line",
      .examples = R"(  platoon torchrun --nproc-per-node 4 train.py           4 workers here
  platoon torchrun -H a,b --nproc-per-node gpu train.py  on two hosts
)",
      .usage = "platoon torchrun [options] [run's options] SCRIPT [ARG...]",
      .note = R"(With -H or in an allocation, one command starts all hosts. Under srun, or with
--node-rank, each copy starts its own host.
)",
      .options = torchrun_options(),
      .common_options = {"nnodes", "nproc-per-node", "module"},
      .sections = {
          {"Spelling",
           R"(As with torchrun, an option may have _ for -, may be abbreviated, and may be
set by a variable such as PET_NNODES. All that follows SCRIPT is the script's.
STREAMS is 1 for output, 2 for errors or 3 for both, or has one for each local
rank, as in 0:1,1:2.

The options of `platoon help run` go before SCRIPT too. They are written in
full, a list takes commas, and they win over torchrun's for the same thing.
)"},
          {"Copies", R"(A command that is started once on each host is a copy. It supervises its own
host, ignores the hosts of rc files, and never talks to the other copies. All
need the same number of workers. Each takes its node rank from --node-rank,
or from srun, mpirun or the name of its pod. Rank 0 must be on the host of
--master-addr or --rdzv-endpoint.
)"},
          {"Environment",
           R"(The workers get torchrun's variables, and see every GPU unless an option of
Platoon's chooses the devices. Their Python is that of --python, or else of
PYTHON_EXEC, or else of the active environment.
)"},
          {"Exit status", kExitStatus}}};
}

constexpr Option kGpusOptions[] = {
    {"watch", 0, Option::Takes::nothing, Option::Scope::once, "", "Keep it up to date, until q"}};

Page gpus_page() {
  return {
      .name = "gpus",
      .summary = "show who holds each GPU, and the jobs that wait",
      .examples = R"(  platoon gpus                 the GPUs of the configured hosts
  platoon gpus -H a,b --watch  those of two hosts, kept up to date until q
  platoon gpus --json          the same facts as JSON
)",
      .usage = "platoon gpus [--watch] [--json] [run's options]",
      .note = R"(Shows each GPU's type, memory, load and health, and who uses it, whether through
Platoon or not. A host that cannot be reached is a row, and no failure.

It reads the same options and files as a job: see `platoon help run`.
)",
      .options = kGpusOptions};
}

constexpr Option kDoctorOptions[] = {{"deep", 0, Option::Takes::nothing, Option::Scope::once, "",
                                      "Also compute on each device, and run collectives"}};

Page doctor_page() {
  return {.name = "doctor",
          .summary = "check the hosts, and say how to mend each problem",
          .examples = R"(  platoon doctor                            check the configured hosts
  platoon doctor -H a,b -- python train.py  check two hosts for this job
  platoon doctor --deep --json              find a bad host, and print JSON
)",
          .usage = "platoon doctor [--deep] [run's options] [EXPERIMENT | -- PROGRAM]",
          .note = R"(Checks logins, folders, Python, GPUs, versions, limits, clocks and the network,
and starts no worker. Exits with 3 if it finds a problem.

--deep also runs short jobs. They need Python and Platoon on each host, and
PyTorch for GPUs.

It reads the same options and files as a job: see `platoon help run`.
)",
          .options = kDoctorOptions};
}

Page bench_page() {
  return {.name = "bench",
          .summary = "time the collectives, and check their results",
          .examples = R"(  platoon bench --cpu -n 4                all_reduce among 4 workers here
  platoon bench -H a,b -- --gpu -e 1G     on two hosts' GPUs, up to 1 GiB
  platoon bench -- -o broadcast -d uint8  another collective and type
)",
          .usage = "platoon bench [run's options] [-- options]",
          .options = bench_options(),
          .options_follow_dashes = true,
          .sections = {
              {"Description",
               R"(Runs a job whose workers time collectives on a series of sizes. A size is that
of the larger of a rank's two buffers. The exit code is 1 if a result was
wrong. `platoon help run` explains the options before --.
)"}}};
}

// The commands for a job that was started before.
Page job_page(std::string_view name, std::string_view summary, std::string_view examples,
              std::string_view usage, std::string_view note) {
  return {.name = name,
          .summary = summary,
          .examples = examples,
          .usage = usage,
          .note = fmt::format("{}\n\n{}{}\n", note, kJobNote,
                              usage.find("[JOB]") == usage.npos || name == "ps"
                                  ? ""
                                  : "\nThe default is the latest job."),
          .options = query_options(name)};
}

Page ps_page() {
  return job_page("ps", "list your jobs, or the workers of one",
                  R"(  platoon ps                 your running and recent jobs
  platoon ps train           each worker of the job named train
  platoon ps latest --watch  the latest job's workers, kept up to date
)",
                  "platoon ps [JOB] [options]",
                  R"(Lists your jobs, whichever folder they started in. With JOB, shows each worker:
its host, device and state, what it uses, and what it waits for.)");
}

Page logs_page() {
  return job_page("logs", "print a job's output",
                  R"(  platoon logs                         the output of the latest job
  platoon logs train -f --tail 20      the last lines, and all that follow
  platoon logs train --rank 0,4-7      only that of some ranks
)",
                  "platoon logs [JOB] [options]",
                  R"(Prints the saved output of a job, whether it is running or has ended: rank by
rank, and standard output before standard error.)");
}

Page attach_page() {
  return job_page("attach", "follow a job to its end, and return its exit code",
                  R"(  platoon attach                 follow the latest job
  platoon attach train --rank 0  follow one rank of the job named train
)",
                  "platoon attach [JOB] [options]",
                  R"(Prints a job's output as it comes, and exits with the job's exit code.
Ctrl-C leaves the job running. The job's --show is the default for --rank, and
what you type goes to the rank of its --stdin.)");
}

Page stacks_page() {
  return job_page("stacks", "show where each rank is, and whom the others wait for",
                  R"(  platoon stacks                          every rank of the latest job
  platoon stacks train --rank 5 --native  all frames of one rank, C's too
)",
                  "platoon stacks [JOB] [options]",
                  R"(Reads the stacks of the workers and their children, and changes nothing in
them. Equal stacks are merged, and the odd ranks come first. For a job that has
ended, shows the stacks that were saved when it hung.)");
}

Page report_page() {
  return job_page("report", "write one HTML page on what a job or sweep did",
                  R"(  platoon report                      a page on the latest job
  platoon report train -o night.html  on the job named train, in this file
)",
                  "platoon report [JOB] [options]",
                  R"(The page shows the attempts and their failures, each rank's use of its GPU,
memory and CPU, and who waited for whom. It needs no server and fetches nothing.)");
}

Page stop_page() {
  return job_page("stop", "stop a job, and wait until it has ended",
                  R"(  platoon stop        stop the latest job
  platoon stop train  stop the job named train
  platoon stop 3fa9   stop the job whose id starts with 3fa9
)",
                  "platoon stop [JOB] [options]",
                  R"(The workers get SIGTERM, and SIGKILL once the job's --grace has passed.
Returns when the job has ended.)");
}

Page wait_page() {
  return job_page("wait", "wait until jobs have ended",
                  R"(  platoon wait train      wait for the job or sweep named train
  platoon wait 3fa9 c07e  wait for two jobs
)",
                  "platoon wait JOB... [options]",
                  R"(Says how each job has ended, and exits with 0 if all have succeeded.
Ctrl-C leaves them as they are.)");
}

Page rerun_page() {
  return job_page("rerun", "run a job again, or the rest of a sweep",
                  R"(  platoon rerun train    that job, or its runs that did not succeed
  platoon rerun 3fa9.17  run 17 of a sweep
)",
                  "platoon rerun JOB...",
                  R"(Starts a new job with the same command, options and code, in your present
environment. A job with a snapshot goes on in the same private copy.)");
}

Page fetch_page() {
  return job_page("fetch", "copy a job's results back from its hosts",
                  R"(  platoon fetch train checkpoints     that folder, from all its hosts
  platoon fetch latest '*.pt' logs/a  the files that match, and one more
)",
                  "platoon fetch JOB PATH...",
                  R"(Each PATH is taken from the job's folder on its hosts, and copied to this one.
Nothing newer is overwritten. Where hosts have different files of one name, the
lowest rank's keeps it, and the others are kept as NAME.from-HOST.)");
}

constexpr Option kEnvsOptions[] = {{"clear", 0, Option::Takes::nothing, Option::Scope::once, "",
                                    "Remove those that no job is using"}};

Page envs_page() {
  return {.name = "envs",
          .summary = "list or remove the hosts' copies from --ship-env",
          .examples = R"(  platoon envs                 the environments on the configured hosts
  platoon envs -H a,b --clear  free their space on two hosts
)",
          .usage = "platoon envs [--clear] [--json] [run's options]",
          .note = R"(Shows each copy's origin, size and last use. Versions of one environment share
their unchanged files, and so take less space than their sizes add up to.

It reads the same options and files as a job: see `platoon help run`.
)",
          .options = kEnvsOptions};
}

Page help_page() {
  return {.name = "help",
          .summary = "explain a command in full, or the rc files",
          .examples = R"(  platoon help run        every option of a launch
  platoon help platoonrc  the format of the rc files
)",
          .usage = "platoon help [COMMAND | platoonrc]",
          .note = "Prints the text of a manual page, with no need for man.\n"};
}

std::string list_of_keys() {
  std::string text;
  for (const Option& option : options()) {
    if (option.is_lasting()) text += fmt::format("  {:17}{}\n", option.name, option.help);
  }
  return text;
}

Page rc_page() {
  return {
      .name = "platoonrc",
      .is_command = false,
      .summary = "lasting settings for Platoon's jobs",
      .examples = R"(  [platoon]
  hosts = login1, n[01-04]
  max-restarts = 3

  [devices]
  n[01-04] = cuda[0-3]

  [env]
  NCCL_IB_HCA = mlx5_0,mlx5_1
)",
      .sections = {
          {"Description", R"(Each setting comes from the first of these that has it:

  1. The command line
  2. Its PLATOON_<OPTION> variable, unless that is empty
  3. For the hosts, a scheduler's allocation
  4. The files in PLATOONRC, a list with colons, from right to left
  5. ./.platoonrc
  6. ~/.platoonrc

`platoon run --dry-run` shows each setting and where it came from.
)"},
          {"Sections", R"(  [platoon]      The keys below
  [devices]      A host, range or list of hosts, and its devices
  [env]          Variables for all workers
  [env HOST...]  Variables for some hosts; these beat [env]
  [DEFAULT]      Names for %(name)s
)"},
          {"Keys", "Each is the option of the same name. Defaults are in parentheses.\n\n" +
                       list_of_keys() + R"(
A switch takes yes, true, on or 1, or their opposites. An empty value restores
the default. An unknown key gets a warning.
)"},
          {"Syntax", R"(A setting is KEY = VALUE or KEY : VALUE. A value goes on over the lines that
are indented further than its key. Lists are split at commas and white space,
and take quotes. A comment is a line that starts with # or ;, or all from a ;
that follows white space. Outside [env], so is all from such a #.

%(name)s stands for another key of the section or of [DEFAULT], or for USER,
LSCRATCH, TMPDIR, TEMP, TMP or PID as the launcher has them. %% stands for %.
Relative paths start at the launcher's working folder.
)"}}};
}

Page overview(std::span<const Page> commands) {
  std::string list;
  for (const Page& page : commands) list += fmt::format("  {:10}{}\n", page.name, page.summary);
  return {
      .name = "platoon",
      .is_command = false,
      .summary = "run and watch jobs on the GPUs of several hosts",
      .examples = "  platoon run -H a,b -- python train.py  on each GPU of two hosts\n",
      .usage = "platoon COMMAND [options] | [COMMAND] --help | --version",
      .note = list,
      .sections = {{"Description", "platoon-launcher is another name for `platoon run`.\n"},
                   {"Completion",
                    R"(Bash and zsh find Platoon's completion under /usr and /usr/local. Elsewhere,
add one line to ~/.bashrc, or to ~/.zshrc before compinit. PREFIX is the
folder that holds Platoon's bin and share.

  source PREFIX/share/bash-completion/completions/platoon
  fpath+=(PREFIX/share/zsh/site-functions)
)"},
                   {"Exit status", kExitStatus}}};
}

}  // namespace

std::span<const Page> pages() {
  // Made at the first call, so that a launch does not pay for it.
  static const std::vector<Page> all = [] {
    std::vector<Page> made{
        run_page(),    submit_page(), sweep_page(),  torchrun_page(), ps_page(),    logs_page(),
        attach_page(), stacks_page(), report_page(), wait_page(),     stop_page(),  rerun_page(),
        fetch_page(),  gpus_page(),   envs_page(),   doctor_page(),   bench_page(), help_page()};
    made.push_back(overview(made));
    made.push_back(rc_page());
    return made;
  }();
  return all;
}

const Page* find_page(std::string_view name) {
  for (const Page& page : pages()) {
    if (page.name == name) return &page;
  }
  return nullptr;
}

}  // namespace platoon::config
