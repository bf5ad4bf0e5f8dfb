#include "launcher/commands/doctor/deep_check.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "launcher/commands/doctor/device_test.hpp"
#include "launcher/installation.hpp"
#include "launcher/job/start/worker_environment.hpp"

namespace platoon::launcher::doctor {
namespace {

// Each job has processes and logins of its own on the launcher's host.
constexpr std::size_t kMostBusyHosts = 32;

// Workers print these rows, and so may print anything.
double number_in(const config::Json& row, const char* key) {
  return row.contains(key) && row[key].is_number() ? row[key].get<double>() : 0;
}

std::string text_in(const config::Json& row, const char* key) {
  return row.contains(key) && row[key].is_string() ? row[key].get<std::string>() : "";
}

bool has_only_cuda(const HostSetup& host) {
  return std::ranges::all_of(host.placement.workers, [&](const Placement::Worker& worker) {
    return worker.gpu &&
           std::ranges::count(host.gpus.nvidia.gpus, worker.gpu->bus, &link::Gpu::bus) > 0;
  });
}

}  // namespace

DeepCheck::DeepCheck(Connector& connector, std::map<HostId, HostSetup> hosts,
                     std::vector<Findings>& findings, Callback on_done)
    : connector_(connector),
      hosts_(std::move(hosts)),
      findings_(findings),
      on_done_(std::move(on_done)) {
  for (const auto& [host, setup] : hosts_) test_devices(host);
  start_tests();
}

void DeepCheck::test_devices(HostId host) {
  const config::Plan& plan = connector_.plan;
  const bool runs_python = split(plan.command.program, '/').back().starts_with("python");
  const std::string python = runs_python
                                 ? plan.command.program
                                 : python_for(plan, hosts_.at(host).config, connector_.environment);
  const auto on_end = [this, host](const TestJobEnd& end) {
    Findings& found = findings_of(host);
    for (const config::Json& row : end.rows) {
      if (!row.contains("correct")) continue;
      found.devices.push_back({host, text_in(row, "device"), text_in(row, "model"),
                               row["correct"] == true, number_in(row, "seconds")});
      devices_.push_back(found.devices.back());
    }
    if (end.failure.empty() && std::ssize(found.devices) >= hosts_.at(host).workers()) return;
    found.problems.push_back(
        {"compute",
         {Problem::Code::unfit_host,
          "the computation did not finish: " +
              (end.failure.empty() ? "a worker printed no result" : end.failure),
          "it needs Python there, and for a GPU a PyTorch that can use it; see --python"}});
  };
  tests_.push_back({{host, host}, {.program = python, .arguments = {"-c", kDeviceTest}}, on_end});
}

void DeepCheck::test_pair(const HostPair& pair) {
  config::Command bench{.program = helper_path("platoon-bench"),
                        .arguments = {"--json", "--operation=all_reduce,all_gather",
                                      "--min-bytes=8M", "--max-bytes=8M", "--milliseconds=200"}};
  // All pairs use the same kind of memory, so that their speeds can be compared.
  const auto is_cuda = [](const auto& host) { return has_only_cuda(host.second); };
  if (PLATOON_BENCH_HAS_CUDA != 0 && std::ranges::all_of(hosts_, is_cuda))
    bench.arguments.emplace_back("--gpu");
  const auto on_end = [this, pair](const TestJobEnd& end) {
    PairResult result{.pair = pair, .failure = end.failure};
    for (const config::Json& row : end.rows) {
      result.is_wrong |= row.contains("correct") && row["correct"] != true;
      if (text_in(row, "operation") == "all_reduce")
        result.gb_per_s = number_in(row, "bus_gb_per_s");
    }
    if (end.rows.empty() && end.failure.empty()) result.failure = "they printed no result";
    pairs_.push_back(result);
    for (const HostId host : std::set{pair.first, pair.second})
      findings_of(host).pairs.push_back({findings_of(pair.partner_of(host)).name, result});
  };
  tests_.push_back({pair, std::move(bench), on_end});
}

void DeepCheck::start_tests() {
  if (tests_.empty()) return begin_next_stage();
  for (auto test = tests_.begin(); test != tests_.end() && busy_.size() < kMostBusyHosts; ++test) {
    if (!busy_.contains(test->hosts.first) && !busy_.contains(test->hosts.second)) start(test);
  }
}

void DeepCheck::start(std::list<Test>::iterator test) {
  std::vector<config::Host> hosts;
  std::vector<std::string> names;
  for (const HostId host : std::set{test->hosts.first, test->hosts.second}) {
    busy_.insert(host);
    hosts.push_back(connector_.plan.hosts[number_of(host)]);
    names.push_back(hosts.back().name);
  }
  test->step = connector_.progress.begin("testing", join(names, " with "));
  test->job = start_test_job(connector_, hosts, test->command, [this, test](const TestJobEnd& end) {
    test->on_end(end);
    busy_.erase(test->hosts.first);
    busy_.erase(test->hosts.second);
    tests_.erase(test);
    start_tests();
  });
}

void DeepCheck::begin_next_stage() {
  std::vector<HostId> ids;
  int workers = 0;
  for (const auto& [host, setup] : hosts_) {
    ids.push_back(host);
    workers += setup.workers();
  }
  if (workers < 2 || ++rounds_begun_ > 2) return conclude();
  for (const HostPair& pair : rounds_begun_ == 1 ? first_round(ids) : second_round(ids, pairs_))
    test_pair(pair);
  start_tests();
}

void DeepCheck::conclude() {
  IdVector<HostId, std::string> names;
  for (const Findings& found : findings_) names.push_back(found.name);
  for (const auto& [host, problem] : judge_devices(devices_))
    findings_of(host).problems.push_back({"compute", problem});
  for (const auto& [host, problem] : judge_pairs(names, pairs_))
    findings_of(host).problems.push_back({"collectives", problem});
  on_done_();
}

}  // namespace platoon::launcher::doctor
