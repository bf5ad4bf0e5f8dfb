#include "launcher/commands/doctor/test_job.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "launcher/installation.hpp"
#include "launcher/job/job.hpp"
#include "launcher/job/start/shell_limits.hpp"
#include "launcher/terminal/front_end.hpp"
#include "launcher/terminal/job_process.hpp"

namespace platoon::launcher::doctor {
namespace {

// Time enough to import PyTorch from a slow disk.
constexpr int kHostTimeoutsPerTest = 6;

// Only what says where and how workers run is kept, so that no hook, restart or copy comes along.
config::Plan test_plan(const config::Plan& given) {
  config::Plan plan;
  plan.name.value = "doctor";
  plan.log_dir = given.log_dir;
  plan.workdir = given.workdir;
  if (given.sync.value) plan.workdir.value = "/";
  plan.ship_env = given.ship_env;
  plan.container = given.container;
  plan.container_args = given.container_args;
  plan.rsh = given.rsh;
  plan.network = given.network;
  plan.ports = given.ports;
  plan.accelerator = given.accelerator;
  plan.free = given.free;
  plan.isolate_devices = given.isolate_devices;
  plan.bind = given.bind;
  plan.gpu_path = given.gpu_path;
  plan.host_timeout = given.host_timeout;
  plan.time_limit.value = kHostTimeoutsPerTest * given.host_timeout.value;
  return plan;
}

TestJobEnd read_test_job(const ToolResult& result) {
  TestJobEnd end;
  for (const std::string& line : nonblank_lines(result.output)) {
    const config::Json row = config::Json::parse(line.substr(std::min(line.find('{'), line.size())),
                                                 nullptr, /*allow_exceptions=*/false);
    if (row.is_object()) end.rows.push_back(row);
  }
  if (result.status.succeeded()) return end;
  // A job's last message is its report.
  constexpr std::string_view kLead = "\nplatoon: ";
  const std::string said = "\n" + result.error;
  const std::size_t report = said.rfind(kLead);
  end.failure = report == said.npos ? "the job " + result.status.describe()
                                    : std::string(trim(said.substr(report + kLead.size())));
  return end;
}

}  // namespace

Child start_test_job(Connector& connector, std::vector<config::Host> hosts, config::Command command,
                     std::function<void(const TestJobEnd&)> on_end) {
  JobSpec job{.plan = test_plan(connector.plan),
              .id = random_id(12),
              .launched_ms = link::unix_milliseconds(),
              .shell = shell_limits()};
  job.plan.hosts = std::move(hosts);
  job.plan.command = std::move(command);
  const Fd input = memory_file_of(wire::encode(job));
  return connector.children.run_tool(
      {.path = own_path(),
       .arguments = {own_path(), std::string(kTestJobRequest)},
       .environment = connector.environment,
       .input = input.get(),
       .dies_with_parent = true},
      [on_end = std::move(on_end)](const ToolResult& result) { on_end(read_test_job(result)); });
}

int test_job_main() {
  constexpr std::size_t kMostBytes = std::size_t{16} << 20;
  const auto job = wire::decode<JobSpec>(read_all(duplicate(STDIN_FILENO), kMostBytes));
  return run_behind_front_end([&](Fd front_end) {
    return run_job_process(std::move(front_end), [&](auto& loop, auto& children, auto& console) {
      return run_job(loop, children, console, job).code;
    });
  });
}

}  // namespace platoon::launcher::doctor
