#include "config/planning/torchrun_plan.hpp"

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/planning/placement.hpp"
#include "config/schedulers/outer_launcher.hpp"
#include "config/torchrun/copies.hpp"
#include "config/torchrun/meeting.hpp"
#include "config/torchrun/torchrun_values.hpp"

namespace platoon::config {
namespace {

constexpr Seconds kTorchrunGrace{30};

// The hosts that one launcher starts.
enum class Reach : std::uint8_t { this_host, copy, all_hosts };

void drop_unless_typed(Layers& layers, std::string_view name) {
  if (layers.find(name).layer != kFlagLayer) layers.overrule(name);
}

// --run-path runs the script in torchrun's own interpreter, whatever PYTHON_EXEC says.
std::string python_of_torchrun(const Plan& plan, const TorchrunLine& line,
                               const LaunchContext& context) {
  const bool ignores_variable = line.platoon.has("python") || line.is_on("run-path");
  const std::string own = plan.container.value.empty() ? variable(context, kOwnPythonVariable) : "";
  for (const std::string& python :
       {ignores_variable ? "" : variable(context, "PYTHON_EXEC"), plan.python.value, own}) {
    if (!python.empty()) return python;
  }
  return plan.command.program;
}

// The sources stay "default", by which other code tells that the user has made no choice.
void set_torchrun_defaults(Plan& plan, Layers& layers) {
  if (plan.grace.is_default()) plan.grace.value = kTorchrunGrace;
  if (plan.bind.is_default()) plan.bind.value = "none";
  if (layers.find("framework").layer != kFlagLayer) plan.framework = {"none"};
  if (layers.find("gpus").layer != kFlagLayer) plan.gpus = {};
  drop_unless_typed(layers, "gpus");
  drop_unless_typed(layers, "per-host");
}

// A host's CPUs are counted at launch, so --cpu must not give it devices now.
void leave_cpus_to_launch(TorchrunSettings& settings, const TorchrunLine& line, Layers& layers) {
  const OptionValue cpu = layers.find("cpu");
  if (!cpu || !parse_switch(cpu.last()) || !line.find("nproc-per-node") ||
      layers.find("per-host") || layers.find("devices") || layers.find("gpus")) {
    return;
  }
  if (settings.worker_per != TorchrunSettings::WorkerPer::gpu) {
    settings.worker_per = TorchrunSettings::WorkerPer::cpu;
    settings.hides_gpus = true;
  } else if (cpu.layer == kFlagLayer) {
    reject(line.values.at("nproc-per-node"), "and --cpu contradict each other; keep one");
  }
  layers.overrule("cpu");
}

Reach choose_reach(const Meeting& meeting, const std::optional<OuterTask>& task, Layers& layers,
                   bool is_allocated) {
  if (layer_of_hosts(layers) == kFlagLayer) return Reach::all_hosts;
  const bool is_one_of_several = task && task->size != 1;
  if (meeting.max_nodes == 1) {
    const bool may_spread = !meeting.nodes && !meeting.is_standalone;
    const bool takes_hosts = is_allocated || (may_spread && layers.find("gpus"));
    return takes_hosts && !task && !meeting.node_rank ? Reach::all_hosts : Reach::this_host;
  }
  // In an allocation, a line with an address may well be one whose srun has been removed.
  const bool has_hosts =
      is_allocated ? !(task && meeting.address) : layer_of_hosts(layers) > 0 && !meeting.address;
  if (has_hosts && !meeting.node_rank && !is_one_of_several) return Reach::all_hosts;
  const bool stays_here = !meeting.is_static && !is_one_of_several &&
                          (!meeting.address || meeting.has_loopback_address());
  if (stays_here && meeting.min_nodes == 1) return Reach::this_host;
  if (meeting.is_standalone) {
    reject(*meeting.nodes,
           "hosts cannot meet under --standalone; leave that out, or name the hosts with -H");
  }
  return Reach::copy;
}

// These need one launcher that knows all the workers. With --preload, a host would restart so soon
// that its workers would join the store of the old rank 0.
void fit_for_copy(Plan& plan, const TorchrunLine& line) {
  const auto refuse = [](const std::string& what) {
    throw Error(fmt::format(
        "{} cannot be used by a launcher that starts only its own host; leave it out, or start all "
        "hosts with one command, by -H",
        what));
  };
  for (const char* name : {"spares", "min-hosts", "controller"}) {
    if (line.platoon.has(name)) refuse(fmt::format("--{}", name));
  }
  if (plan.framework.value != "none") refuse("--framework");
  if (line.platoon.has("preload") && !plan.preload.value.empty()) refuse("--preload");
  plan.preload = {};
  const Word* backend = line.find("rdzv-backend");
  if (backend != nullptr && backend->text != "static" && backend->text != "c10d")
    refuse(fmt::format("{} other than static or c10d", backend->where()));
}

void check_node_rank(const Meeting& meeting, Reach reach, Layers& layers) {
  if (meeting.node_rank.value_or(0) == 0 || reach == Reach::copy) return;
  if (layer_of_hosts(layers) == kFlagLayer) {
    throw Error(
        "with -H one command starts all hosts, so there is no node rank above 0; run it once, or "
        "leave -H out to start each host by itself");
  }
  if (meeting.is_static || !meeting.nodes) {
    throw Error(
        fmt::format("the node rank is {}, but there is one node; give their number with --nnodes",
                    *meeting.node_rank));
  }
}

// They were meant for a job that takes all the hosts of the rc files.
void drop_lasting_spares(Plan& plan, Layers& layers) {
  if (layers.find("spares").layer != kFlagLayer) plan.spares = {};
  if (layers.find("min-hosts").layer != kFlagLayer) plan.min_hosts = {};
}

// Hosts that the user has not typed may be more than the job wants.
void fit_to_node_count(Plan& plan, const Meeting& meeting, Layers& layers) {
  std::vector<Host>& hosts = plan.hosts;
  const bool are_typed = layer_of_hosts(layers) == kFlagLayer;
  if (!meeting.nodes && (are_typed || !meeting.is_standalone)) return;
  drop_lasting_spares(plan, layers);
  const int wanted = meeting.max_nodes + plan.spares.value;
  if (!are_typed && std::ssize(hosts) > wanted) {
    if (wanted == 1)
      std::stable_partition(hosts.begin(), hosts.end(), std::mem_fn(&Host::is_local));
    hosts.resize(wanted);
  }
  if (!meeting.nodes) return;
  const int active = static_cast<int>(hosts.size()) - plan.spares.value;
  if (active < meeting.min_nodes || active > meeting.max_nodes) {
    reject(*meeting.nodes,
           fmt::format("does not match the job's {} ({}); leave it out, or {}",
                       count_of(std::max(active, 0), "host"), hosts.front().source,
                       active < meeting.min_nodes ? "name more with -H"
                                                  : "keep the others in reserve with --spares"));
  }
  if (active > meeting.min_nodes && plan.min_hosts.is_default()) {
    plan.min_hosts = {meeting.min_nodes, meeting.nodes->where()};
  }
}

// The line's address is kept only if it is sure to be that of rank 0 in every attempt. Otherwise
// Platoon's choice serves as well.
void choose_meeting_place(Plan& plan, const Meeting& meeting, const TorchrunLine& line,
                          const LaunchContext& context, TorchrunSettings& settings) {
  const Host& first = plan.hosts.front();
  const bool is_here = plan.hosts.size() == 1 && first.is_local;
  if (!meeting.is_static) {
    if (const Word* own = line.find_text("local-addr"); own && is_here)
      settings.master_addr = own->text;
    return;
  }
  settings.master_port = meeting.port;
  if (!meeting.address || plan.gpus.value > 0) return;
  const std::string address = to_lower(meeting.address->text);
  const bool names_first =
      meeting.has_loopback_address()
          ? plan.hosts.size() == 1
          : address == to_lower(first.name) ||
                (first.is_local && context.is_own_name && context.is_own_name(address));
  const bool first_may_change = plan.spares.value > 0 || plan.min_hosts.value > 0;
  if (is_here || (names_first && !first_may_change)) settings.master_addr = meeting.address->text;
}

}  // namespace

bool begin_torchrun_plan(Plan& plan, const TorchrunLine& line, Layers& layers,
                         std::optional<Allocation>& allocation, const LaunchContext& context,
                         const Warn& warn) {
  TorchrunSettings& settings = plan.torchrun.emplace(read_torchrun_settings(line));
  const Meeting meeting = read_meeting(line);
  settings.run_id = meeting.run_id;
  if (!line.script.empty() && runs_python(line))
    plan.command.program = python_of_torchrun(plan, line, context);
  set_torchrun_defaults(plan, layers);
  leave_cpus_to_launch(settings, line, layers);
  if (plan.gpus.value > 0 && meeting.max_nodes > 1) {
    reject(*meeting.nodes, "and --gpus both choose the hosts; keep one");
  }

  const std::optional<OuterTask> task = find_outer_task(context);
  const Reach reach = choose_reach(meeting, task, layers, allocation.has_value());
  check_node_rank(meeting, reach, layers);
  if (reach == Reach::all_hosts) return false;
  if (reach == Reach::copy) {
    fit_for_copy(plan, line);
    place_copy(meeting, task, context, warn, settings);
    if (allocation && !task && settings.part.node_rank == 0) {
      warn(
          fmt::format("with a node rank, this command starts only its own host of {}; without "
                      "one it would start them all",
                      allocation->owner));
    }
  }
  allocation.reset();
  for (const char* name : {"hosts", "hostfile", "exclude"}) layers.overrule(name);
  return true;
}

void fit_hosts_to_torchrun(Plan& plan, const TorchrunLine& line, Layers& layers,
                           const LaunchContext& context) {
  TorchrunSettings& settings = plan.torchrun.value();
  const Meeting meeting = read_meeting(line);
  if (plan.hosts.size() == 1) drop_lasting_spares(plan, layers);
  if (!settings.part.is_partial()) {
    fit_to_node_count(plan, meeting, layers);
    choose_meeting_place(plan, meeting, line, context, settings);
  }
  const bool is_counted = line.find("nproc-per-node") || layers.find("per-host") ||
                          layers.find("devices") || layers.find("gpus");
  for (Host& host : plan.hosts) {
    // Under torchrun, the number of workers decides the batch size, so no file may change it.
    if (line.find("nproc-per-node") && host.workers.source != "command line") host.workers = {};
    if (!is_counted && !host.workers.value && !host.devices.value) host.workers.value = 1;
    host.keeps_outer_variables =
        plan.hosts.size() == 1 && host.is_local && plan.framework.value == "none";
  }
}

}  // namespace platoon::config
