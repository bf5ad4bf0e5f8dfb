#include "launcher/hosts/transports/slurm_grants.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/limits.hpp"
#include "config/ranges.hpp"

namespace platoon::launcher {
namespace {

bool lists(const std::string& nodes, const std::string& node) {
  config::Allowance allowance(config::kMaxListEntries, "nodes");
  return std::ranges::any_of(config::split_list({nodes, "scontrol"}), [&](const auto& word) {
    return std::ranges::count(config::expand_ranges(word.text, word, allowance), node) > 0;
  });
}

// "gpu:a100:2(IDX:0,2),gpu:t4:1(IDX:3),licence(CNT:1)" is 3 of gpu. Only devices have indices.
// Types are left out, as a step may name none that its job has not named.
std::map<std::string, int> count_devices(const std::string& resources) {
  std::map<std::string, int> counts;
  for (const std::string& entry : split(resources, ')')) {
    const std::size_t indices = entry.find("(IDX:");
    if (indices == std::string::npos) continue;
    const auto parts = split(split(entry.substr(0, indices), ',').back(), ':');
    const int count = parse_number<int>(parts.back()).value_or(0);
    if (count > 0) counts[parts.front()] += count;
  }
  return counts;
}

}  // namespace

std::string scontrol_field(std::string_view line, const std::string& name) {
  for (const std::string& word : split(line, ' ')) {
    if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
  }
  return "";
}

std::vector<std::string> step_options(std::string_view details, const config::SlurmStep& step) {
  std::map<std::string, int> counts;
  std::vector<std::string> options{"--jobid=" + step.job};
  bool has_total = false;
  // One number can bring up a whole array of jobs, or all components of a heterogeneous one.
  bool is_ours = false;
  for (const std::string& line : split(details, '\n')) {
    if (line.starts_with("JobId=")) is_ours = scontrol_field(line, "JobId") == step.job;
    if (!is_ours) continue;
    if (line.starts_with("JobId=") && !scontrol_field(line, "HetJobId").empty()) {
      options = {"--jobid=" + scontrol_field(line, "HetJobId"),
                 "--het-group=" + scontrol_field(line, "HetJobOffset")};
    }
    for (const char* request : {"TresPerJob", "TresPerTask"}) {
      has_total |= scontrol_field(line, request).find("gpu") != std::string::npos;
    }
    if (trim(line).starts_with("Nodes=") && lists(scontrol_field(line, "Nodes"), step.node)) {
      counts = count_devices(scontrol_field(line, "GRES"));
    }
  }

  std::vector<std::string> per_node;
  for (const auto& [name, count] : counts) {
    // A job whose GPUs can lie unevenly refuses --gres, and not every site knows --gpus.
    if (name == "gpu" && has_total) {
      options.push_back(fmt::format("--gpus={}", count));
    } else {
      per_node.push_back(fmt::format("{}:{}", name, count));
    }
  }
  if (!per_node.empty()) options.push_back("--gres=" + join(per_node, ","));
  return options;
}

}  // namespace platoon::launcher
