#include "launcher/slurm/sbatch_options.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/command_line.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"

namespace platoon::launcher {
namespace {

using SbatchWords = std::vector<std::string>;

// Slurm's clock also runs while the job starts and stops.
constexpr int kSpareMinutes = 2;

SbatchWords users_sbatch_words(const config::Plan& plan) {
  return config::split_arguments({plan.slurm.value.value(), plan.slurm.source});
}

bool has_option(const SbatchWords& words, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(words, [&](const std::string& word) {
    return std::ranges::any_of(starts, [&](auto start) { return word.starts_with(start); });
  });
}

// The word with the value of the last --gres, which is the one that sbatch takes, or null.
std::string* last_gres(SbatchWords& words) {
  std::string* found = nullptr;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i].starts_with("--gres=")) found = &words[i];
    if (words[i] == "--gres" && i + 1 < words.size()) found = &words[i + 1];
  }
  return found;
}

// Whether it asks for GPUs or shares of one, or for no resource at all.
bool decides_on_gpus(const std::string& gres) {
  return std::ranges::any_of(split(split(gres, '=').back(), ','), [](std::string_view item) {
    if (item.starts_with("gres/") || item.starts_with("gres:")) item.remove_prefix(5);
    const std::string_view name = item.substr(0, item.find(':'));
    return name == "gpu" || name == "shard" || name == "mps" || name == "none";
  });
}

// A later --gres replaces an earlier one, so the user's has to ask for Platoon's GPUs too.
std::string gres_for_gpus(const std::string& count, std::string* users_gres) {
  if (users_gres != nullptr) *users_gres += ",gpu:" + count;
  return "--gres=gpu:" + count;
}

// sbatch has several ways to ask for GPUs or tasks, which add up or clash instead of overriding one
// another. So Platoon leaves out what the user has asked for in any of them. It may add to the
// --gres of `given`.
SbatchWords resource_options(const config::Plan& plan, SbatchWords& given) {
  const config::Host& host = plan.hosts.front();
  const bool is_on_cpus =
      plan.cpu_workers > 0 ||
      (plan.gpus.value == 0 && host.devices.value && !host.devices.value->empty() &&
       host.devices.value->front().kind == config::Device::Kind::cpu);
  // The counts of the user's usual hosts say nothing of Slurm's.
  const std::string per_host =
      plan.options.contains("per-host") ? plan.options.at("per-host").back() : "1";
  const bool has_tasks = has_option(given, {"-n", "--ntasks"});
  std::string* const gres = last_gres(given);
  const bool has_gpus =
      has_option(given, {"-G", "--gpus"}) ||
      (has_option(given, {"--tres-per"}) && join(given, " ").find("gpu:") != std::string::npos) ||
      (gres != nullptr && decides_on_gpus(*gres));
  SbatchWords words;
  if (!is_on_cpus && has_gpus) return words;
  if (plan.gpus.value > 0) {
    // With several nodes, the default of one GPU is meant for each.
    if (plan.gpus.is_default()) return {gres_for_gpus("1", gres)};
    words.push_back(fmt::format("--gpus={}", plan.gpus.value));
    if (!has_tasks) words.push_back(fmt::format("--ntasks={}", plan.gpus.value));
    return words;
  }
  if (!is_on_cpus) words.push_back(gres_for_gpus(per_host, gres));
  if (!has_tasks) words.push_back(fmt::format("--ntasks-per-node={}", per_host));
  return words;
}

// sbatch reads %j and the like in the name of a file.
std::string without_patterns(const std::string& path) { return join(split(path, '%'), "%%"); }

}  // namespace

void check_fit_for_slurm(const Launch& launch) {
  const config::Plan& plan = launch.job.plan;
  const config::CommandLine line =
      config::parse_command_line(launch.submission.arguments, config::sweep_options());
  for (const char* name : {"hosts", "hostfile", "exclude", "devices"}) {
    if (!line.has(name)) continue;
    throw config::Error(fmt::format(
        "with --slurm, Slurm chooses the hosts and devices; leave --{} out, and ask sbatch, as in "
        "--slurm '--nodelist=a,b --gres=gpu:2'",
        name));
  }
  if (plan.input_rank.value)
    throw config::Error("a job of Slurm's takes no input; leave --stdin out");
  const SbatchWords given = users_sbatch_words(plan);
  if (!given.empty() && !given.front().starts_with('-')) {
    throw config::Error(
        fmt::format("--slurm takes options of sbatch, not {}; give --slurm '' if there are none",
                    config::quote(given.front())));
  }
  for (const std::string& word : given) {
    if (word != "--wait" && word != "--cluster" &&
        !has_option({word}, {"-a", "--array", "--wrap", "-W", "-M", "--cluster=", "--clusters"}))
      continue;
    throw config::Error(
        fmt::format("--slurm cannot have {}, since Platoon could not follow the job; leave it out",
                    config::quote(word)));
  }
}

std::vector<std::string> sbatch_options(const Launch& launch, const std::string& after,
                                        const std::string& output_file) {
  const config::Plan& plan = launch.job.plan;
  SbatchWords given = users_sbatch_words(plan);
  SbatchWords words = resource_options(plan, given);
  words.insert(words.end(), {"--parsable", "--job-name=" + launch.job.name(),
                             "--output=" + without_patterns(output_file), "--open-mode=append"});
  if (launch.is_sweep()) {
    const int most = plan.max_parallel.value;
    words.push_back(fmt::format("--array=0-{}{}", launch.submission.sweep.runs.size() - 1,
                                most > 0 ? fmt::format("%{}", most) : ""));
  }
  if (plan.time_limit.value.count() > 0) {
    const double minutes = (plan.time_limit.value + plan.grace.value).count() / 60;
    words.push_back(fmt::format("--time={:.0f}", std::ceil(minutes) + kSpareMinutes));
  }
  if (!after.empty())
    words.insert(words.end(), {"--dependency=afterok:" + after, "--kill-on-invalid-dep=yes"});
  words.insert(words.end(), given.begin(), given.end());
  return words;
}

}  // namespace platoon::launcher
