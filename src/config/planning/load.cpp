#include "config/planning/load.hpp"

#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/command.hpp"
#include "config/command_line.hpp"
#include "config/context.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "config/options.hpp"
#include "config/planning/inner_launcher.hpp"
#include "config/planning/layers.hpp"
#include "config/planning/placement.hpp"
#include "config/planning/torchrun_plan.hpp"
#include "config/planning/variables.hpp"
#include "config/schedulers/outer_launcher.hpp"
#include "config/torchrun/torchrun_values.hpp"

namespace platoon::config {
namespace {

Invocation::Action choose_action(const CommandLine& line) {
  using enum Invocation::Action;
  if (line.has("help")) return help;
  if (line.has("version")) return version;
  if (line.has("dry-run")) return line.has("json") ? dry_run_json : dry_run;
  return run;
}

// An image has its own Python, so only the choice from the higher layer holds.
void choose_software(Plan& plan, Layers& layers) {
  if (!plan.ship_env.value || plan.container.value.empty()) return;
  const int lead = layers.find("container").layer - layers.find("ship-env").layer;
  if (lead == 0) {
    throw Error(fmt::format("{}: container and ship-env both choose the workers' Python; give one",
                            plan.container.source));
  }
  if (lead > 0) plan.ship_env = {false, plan.container.source};
  if (lead < 0) plan.container = {"", plan.ship_env.source};
}

void store_settings(Plan& plan, Layers& layers, const LaunchContext& context) {
  plan.name.value = default_name(plan.command);
  plan.workdir.value = context.working_folder;
  plan.log_dir.value = local_path({"PLATOON_LOGS"}, context);
  for (const Option& option : options()) {
    if (option.field.store == nullptr) continue;
    const OptionValue given = layers.find(option.name);
    if (option.takes == Option::Takes::one_each) {
      for (const Word& word : given.words) option.field.store(word, context, plan);
    } else if (given) {
      option.field.store(given.last(), context, plan);
    }
  }
  choose_software(plan, layers);
  // `show` from a lower layer, such as an rc file, must not undo --quiet.
  const OptionValue show = layers.find("show");
  if (plan.quiet.value && (!show || show.layer < layers.find("quiet").layer)) {
    plan.show = {RankSet::none(), plan.quiet.source};
  }
}

// What `submit` and `sweep` imply counts as typed, so only a flag can undo it.
void apply_verb(Plan& plan, const CommandLine& line, const LaunchContext& context) {
  const bool queues = always_queues(context.verb);
  if (!queues && line.has("slurm") && plan.slurm.value) {
    throw Error("--slurm is for `platoon submit` and `platoon sweep`; use one of those");
  }
  if (!queues || !variable(context, "SLURM_JOB_ID").empty()) plan.slurm = {};
  if (!queues) return;
  const std::string source = context.verb == Verb::sweep ? "sweep" : "submit";
  if (line.has("wait") && !plan.wait.value) {
    throw Error(fmt::format("`platoon {}` always waits; for --no-wait use `platoon run`", source));
  }
  plan.wait = {true, source};
  if (!line.has("snapshot")) plan.snapshot = {true, source};
  if (context.verb == Verb::submit) {
    plan.detach = {true, source};
  } else if (plan.input_rank.value) {
    throw Error("the runs of a sweep take no input; leave --stdin out");
  }
  for (const Word& word : line.values("max-parallel")) {
    plan.max_parallel = {parse_count(word), word.source};
  }
}

// The commands of hooks and of --rsh may hold a token or a password, as may --container-args and
// any value of -e.
void record_options(Plan& plan, Layers& layers) {
  for (const Option& option : sweep_options()) {
    for (const Word& word : layers.find(option.name).words) {
      std::vector<std::string>& values = plan.options[std::string(option.name)];
      if (option.name == "notify" || option.name == "rsh") continue;
      if (option.name == "health-check" || option.name == "container-args") continue;
      values.push_back(
          word.text.substr(0, option.name == "env" ? word.text.find('=') : word.text.npos));
    }
  }
}

// Warns of `-H a train.py`. A dry run needs no program, so it would take train.py for a host.
void check_end_of_list(const CommandLine& line, const LaunchContext& context, const Warn& warn) {
  if (!line.end_of_list || line.after_dashes || !line.operands.empty()) return;
  const Word& word = *line.end_of_list;
  const auto exists = [&](const char* suffix) {
    return ::access((context.working_folder + "/" + word.text + suffix).c_str(), F_OK) == 0;
  };
  if (word.text.ends_with(".py") || exists("") || exists("_worker") || exists("_worker.py")) {
    warn(
        fmt::format("{} was read as part of {}; put an experiment before the options, and -- "
                    "before a program",
                    quote(word.text), word.flag));
  }
}

// `spares` and `min-hosts` from a lower layer than the hosts were meant for other hosts. If this
// job has too few for them, they return to their defaults instead of causing an error.
void drop_unfit_spares(Plan& plan, Layers& layers, bool has_allocation) {
  const int hosts_layer = std::max({layer_of_hosts(layers), layers.find("devices").layer,
                                    has_allocation ? kAllocationLayer : 0});
  const int hosts = static_cast<int>(plan.hosts.size());
  if (layers.find("spares").layer < hosts_layer && plan.spares.value >= hosts) {
    plan.spares = Plan().spares;
  }
  if (layers.find("min-hosts").layer < hosts_layer &&
      plan.min_hosts.value > hosts - plan.spares.value) {
    plan.min_hosts = Plan().min_hosts;
  }
}

// A job whose hosts are chosen when it starts has no fixed ones to keep in reserve or do without.
void drop_spares_of_free_choice(Plan& plan, Layers& layers) {
  if (plan.gpus.value == 0 && plan.cpu_workers == 0) return;
  for (const auto& [name, setting] :
       {std::pair("spares", &plan.spares), {"min-hosts", &plan.min_hosts}}) {
    if (setting->value > 0 && layers.find(name).layer == kFlagLayer) {
      throw Error(
          fmt::format("--{} needs fixed hosts, but this job may run on any; leave it out, or "
                      "choose the GPUs of each host with -n",
                      name));
    }
    *setting = {};
  }
}

void check_spares(const Plan& plan, const Warn& warn) {
  const int active = static_cast<int>(plan.hosts.size()) - plan.spares.value;
  if (active < 1) {
    throw Error(
        fmt::format("{}: {} would leave none of the job's {} to run on; lower --spares, "
                    "or name more hosts",
                    plan.spares.source, count_of(plan.spares.value, "spare"),
                    count_of(plan.hosts.size(), "host")));
  }
  if (plan.min_hosts.value > active) {
    throw Error(
        fmt::format("{}: min-hosts is {}, but the job runs on {}; lower --min-hosts, or "
                    "name more hosts",
                    plan.min_hosts.source, plan.min_hosts.value, count_of(active, "host")));
  }
  if (plan.max_restarts.value == 0 && (plan.spares.value > 0 || plan.min_hosts.value > 0)) {
    warn(
        "without --max-restarts, --spares and --min-hosts make up only for hosts that fail "
        "before the start");
  }
}

// Whether the scheduler has set the launcher's `mask`, and will set that of each other host too.
bool is_schedulers_mask(const std::string& mask, const Allocation& allocation,
                        const LaunchContext& context) {
  if (!allocation.hosts.front().step) return std::ranges::any_of(allocation.hosts, &Host::is_local);
  if (allocation.own_node.empty()) return false;
  // A batch script gets all of the node's GPUs, so a shorter list is the user's.
  return !variable(context, "SLURM_STEP_ID").empty() ||
         std::ssize(split(mask, ',')) >=
             parse_number<int>(variable(context, "SLURM_GPUS_ON_NODE")).value_or(0);
}

// The launcher's masks reach only the workers that it starts itself, without SSH or srun.
void check_masks(const Plan& plan, const std::optional<Allocation>& allocation,
                 const LaunchContext& context, const Warn& warn) {
  if (std::ranges::any_of(plan.hosts,
                          [](const Host& host) { return host.is_local && !host.step; })) {
    return;
  }
  const auto is_gpu = [](const Device& device) { return device.kind != Device::Kind::cpu; };
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                           "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"}) {
    const std::string mask = variable(context, name);
    // A mask that names no GPU only keeps programs off those of a login node.
    if (mask.find_first_of("0123456789") == std::string::npos || mask.starts_with('-')) continue;
    if (allocation && is_schedulers_mask(mask, *allocation, context)) continue;
    const auto unmasked = std::ranges::find_if(plan.hosts, [&](const Host& host) {
      return !host.env.contains(name) && plan.cpu_workers == 0 &&
             (!host.devices.value || std::ranges::any_of(*host.devices.value, is_gpu));
    });
    if (unmasked == plan.hosts.end()) continue;
    return warn(fmt::format(
        "{0} applies to no host of this job, so it does not limit the GPUs of {1}; to use it on "
        "every host, add -e {0}=\"${0}\", or else unset it",
        name, unmasked->name));
  }
}

// Chooses the hosts, and all that the plan says about each.
void plan_hosts(Plan& plan, Layers& layers, const std::optional<TorchrunLine>& torchrun,
                LaunchContext context, const Warn& warn) {
  // The command of --rsh may take any name for a container or another machine.
  if (!plan.rsh.value.empty()) context.is_own_name = nullptr;
  std::optional<Allocation> allocation = find_allocation(context);
  const bool keeps_to_this_host =
      torchrun && begin_torchrun_plan(plan, *torchrun, layers, allocation, context, warn);
  const bool are_chosen = keeps_to_this_host || layer_of_hosts(layers) > kAllocationLayer;
  plan.hosts = choose_hosts(layers, allocation, context, warn);
  if (torchrun) fit_hosts_to_torchrun(plan, *torchrun, layers, context);
  if (allocation && !are_chosen) check_launch_node(*allocation, plan.hosts, warn);
  check_outer_launcher(plan.hosts, are_chosen, allocation.has_value(), context, warn);
  assign_devices(plan, layers, context, warn);
  drop_spares_of_free_choice(plan, layers);
  drop_unfit_spares(plan, layers, allocation.has_value());
  // Slurm has yet to choose the hosts, and the node plans the job again with them.
  if (!plan.slurm.value) check_spares(plan, warn);
  assign_variables(plan.hosts, layers, context, warn);
  if (allocation) choose_transports(plan, *allocation, context, warn);
  check_masks(plan, allocation, context, warn);
}

}  // namespace

Invocation load(const LaunchContext& context, const Warn& warn) {
  using enum Invocation::Action;
  std::optional<TorchrunLine> torchrun;
  if (context.verb == Verb::torchrun)
    add_pet_variables(torchrun.emplace(parse_torchrun_line(context.arguments)), context);
  const CommandLine line =
      torchrun ? as_run_line(*torchrun, context)
               : parse_command_line(context.arguments,
                                    context.verb == Verb::sweep ? sweep_options() : options());
  Invocation invocation{choose_action(line)};
  if (invocation.action == help || invocation.action == version) return invocation;

  Plan& plan = invocation.plan;
  plan.command = read_command(line, /*may_be_empty=*/invocation.action != run || line.has("json"));
  if (invocation.action == run && line.has("json")) {
    throw Error("--json is a form of the output of --dry-run; give both");
  }

  check_end_of_list(line, context, warn);
  Layers layers(line, context, warn);
  store_settings(plan, layers, context);
  apply_verb(plan, line, context);
  plan_hosts(plan, layers, torchrun, context, warn);
  record_options(plan, layers);
  if (context.is_repeated) return invocation;
  if (!torchrun) check_inner_launcher(plan, line, context, warn);
  if (context.verb == Verb::sweep) invocation.sweep = read_sweep(line, plan, context, warn);
  return invocation;
}

}  // namespace platoon::config
