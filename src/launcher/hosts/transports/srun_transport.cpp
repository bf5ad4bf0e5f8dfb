// The transport that starts a host's agent as a step of the Slurm job, so that Slurm counts,
// confines and ends its workers.

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/hosts/transports/hardware_variables.hpp"
#include "launcher/hosts/transports/slurm_grants.hpp"
#include "launcher/hosts/transports/slurm_jobs.hpp"
#include "launcher/hosts/transports/ssh_advice.hpp"
#include "launcher/hosts/transports/transport.hpp"

namespace platoon::launcher {
namespace {

// srun reads most SLURM_ variables as options, and sbatch has shaped those for the user's tasks.
// The ones with these beginnings stay, since they shape neither a step's tasks nor its streams.
// clang-format off
constexpr std::string_view kNeededBySrun[] = {
    // The way to the controller, the nodes and the site's plug-ins
    "SLURM_CONF", "SLURM_JWT", "SLURM_SACK_", "SLURM_WORKING_CLUSTER", "SLURM_NODE_A", "SLURM_SPANK",
    // The network, and the hardware's speed
    "SLURM_NETWORK", "SLURM_RESV_PORTS", "SLURM_CPU_FREQ", "SLURM_GPU_FREQ", "SLURM_POWER",
    // Accounting
    "SLURM_ACCTG_FREQ", "SLURM_PROFILE", "SLURM_WCKEY",
    // What surrounds the step's processes
    "SLURM_PROLOG", "SLURM_EPILOG", "SLURM_TASK_PROLOG", "SLURM_TASK_EPILOG", "SLURM_UMASK",
    "SLURM_OOM_KILL_STEP", "SRUN_CONTAINER"};
// clang-format on
// These describe the launcher's host, and on a node would be mistaken for the node's.
constexpr std::string_view kOfThisHost[] = {
    "HOSTNAME",           "PLATOON_DEVICES",  "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "HIP_VISIBLE_DEVICES"};

// Workers still get the launcher's variables, through the link.
Environment environment_for_srun(Environment environment, bool is_other_host) {
  std::erase_if(environment, [is_other_host](const auto& variable) {
    const auto starts = [&](std::string_view start) { return variable.first.starts_with(start); };
    if (starts("SLURM_") || starts("SRUN_")) return std::ranges::none_of(kNeededBySrun, starts);
    if (is_other_host && names_hardware(variable.first)) return true;
    return std::ranges::count(kOfThisHost, variable.first) > 0;
  });
  return environment;
}

// Asks scontrol what the job has on the node, and then runs srun with that. Left alone, a step of
// one task would get one task's GPUs, or ask one node for those of the whole job.
class SrunTransport final : public Transport {
 public:
  SrunTransport(const TransportContext& context, config::SlurmStep place, std::string program,
                Fd socket, Transport::OnEnd on_end)
      : children_(context.children),
        environment_(environment_for_srun(context.environment, program == kRemoteCommand)),
        place_(std::move(place)),
        program_(std::move(program)),
        socket_(std::move(socket)),
        on_end_(std::move(on_end)) {
    if (const ToolResult* job = context.slurm_jobs.details(place_.job)) {
      launch(*job);
    } else {
      question_ = context.slurm_jobs.ask(
          place_.job, request({"scontrol", "--details", "show", "job", place_.job}),
          [this](const ToolResult& answer) { job_described(answer); });
    }
  }

  // After SIGKILL srun could not tell Slurm to end the step.
  ~SrunTransport() override { srun_.signal(SIGTERM); }

  std::string name() const override { return "srun"; }

 private:
  SpawnRequest request(std::vector<std::string> words) const {
    const auto path = find_program(words.front(), value_of(environment_, "PATH"), "/");
    if (!path) {
      throw ProblemError(Problem::Code::login_failed,
                         fmt::format("there is no {} on the launcher", words.front()),
                         "put Slurm's commands in PATH, give --rsh 'ssh {host}', or unset "
                         "SLURM_JOB_ID to run outside the job");
    }
    return {.path = *path, .arguments = std::move(words), .environment = environment_};
  }

  void job_described(const ToolResult& job) {
    if (!job.status.succeeded()) return explain(job);
    try {
      launch(job);
    } catch (const std::runtime_error& error) {
      end(problem_of(error, Problem::Code::login_failed));
    }
  }

  void launch(const ToolResult& job) {
    std::vector<std::string> words{"srun",
                                   "--quiet",
                                   "--nodelist=" + place_.node,
                                   "--nodes=1",
                                   "--ntasks=1",
                                   "--overlap",     // with the launcher's own step, if it is in one
                                   "--unbuffered",  // the link has no lines
                                   "--cpu-bind=none",
                                   "--mpi=none",
                                   "--export=ALL",
                                   "--chdir=/",
                                   "--job-name=platoon"};
    for (const std::string& option : step_options(job.output, place_)) words.push_back(option);
    words.push_back(program_);
    SpawnRequest srun = request(std::move(words));
    srun.input = srun.output = socket_.get();
    srun_ = children_.run_tool(srun, [this](const ToolResult& result) { explain(result); });
    socket_.close();
  }

  void explain(const ToolResult& result) {
    const std::string said = last_lines(result.error, 3);
    end(Problem::quoting(
        Problem::Code::login_failed, said.empty() ? "srun " + result.status.describe() : said,
        fmt::format("`scontrol show job {}` tells whether Slurm has ended the job, and why; "
                    "to run outside it, unset SLURM_JOB_ID",
                    place_.job)));
  }

  void end(const Problem& problem) {
    socket_.close();
    std::exchange(on_end_, nullptr)(problem);
  }

  Children& children_;
  Environment environment_;
  config::SlurmStep place_;
  std::string program_;
  Fd socket_;
  Transport::OnEnd on_end_;
  SlurmJobs::Question question_;
  Child srun_;
};

}  // namespace

std::unique_ptr<Transport> start_slurm_step(const TransportContext& context,
                                            const config::SlurmStep& place,
                                            const std::string& program, Fd socket,
                                            Transport::OnEnd on_end) {
  return std::make_unique<SrunTransport>(context, place, program, std::move(socket),
                                         std::move(on_end));
}

}  // namespace platoon::launcher
