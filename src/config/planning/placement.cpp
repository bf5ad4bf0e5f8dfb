#include "config/planning/placement.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/context.hpp"
#include "config/device_list.hpp"
#include "config/error.hpp"
#include "config/hosts/host_list.hpp"
#include "config/hosts/hostfile.hpp"
#include "config/messages.hpp"
#include "config/options.hpp"
#include "config/planning/load.hpp"

namespace platoon::config {
namespace {

// In `a:cuda0,cuda1` the comma ends the entry, and cuda1 would be a host. After `a:cuda0`, gpu1 is
// spelled otherwise, and is a likely name for a host.
void check_not_a_device(const Word& word, const Host& before) {
  const std::optional<Device> device = parse_device(word.text);
  if (!device || !before.devices.value) return;
  const auto letters = [](const Device& one) {
    return one.name.substr(0, one.name.find_first_of("0123456789:-"));
  };
  if (letters(*device) != letters(before.devices.value->back())) return;
  reject(word, fmt::format("reads as a host; give {0} several devices as {0}:cuda[0,1] or "
                           "{0}:cuda0,{0}:cuda1, or, if it is a host, name it first",
                           before.name));
}

// A host that is repeated without devices is refused: it means a second worker to mpirun, but may
// equally be a mistake.
std::vector<Host> listed_hosts(const std::vector<Word>& words, const LaunchContext& context) {
  Allowance allowance(kMaxHosts, "hosts in a job");
  std::vector<Host> hosts;
  std::map<std::string, std::pair<const Word*, std::size_t>> first_mentions;
  for (const Word& word : words) {
    if (!hosts.empty()) check_not_a_device(word, hosts.back());
    for (Host& host : parse_hosts(word, allowance)) {
      recognise_local(host, context);
      const auto [first, is_new] = first_mentions.try_emplace(identity(host), &word, hosts.size());
      const auto [first_word, position] = first->second;
      if (is_new) {
        hosts.push_back(std::move(host));
      } else if (!add_devices(hosts[position], host, word)) {
        reject(word, fmt::format("names {0} a second time, after {1}; name it once, as {0}:2 if it "
                                 "is to have two workers",
                                 host.name, quote(first_word->text)));
      }
    }
  }
  return hosts;
}

std::vector<Host> named_hosts(Layers& layers, const std::optional<Allocation>& allocation,
                              const LaunchContext& context) {
  const OptionValue list = layers.find("hosts");
  const OptionValue file = layers.find("hostfile");
  const int layer = layer_of_hosts(layers);
  const bool from_list = list && list.layer == layer;
  const bool from_file = file && file.layer == layer;

  if (allocation && layer < kAllocationLayer) {
    if (!allocation->misuse.empty()) throw Error(allocation->misuse);
    const bool skips_first = allocation->launch_node == Allocation::LaunchNode::certain;
    return {allocation->hosts.begin() + (skips_first ? 1 : 0), allocation->hosts.end()};
  }
  // As in the Python Platoon, -D without -H means this host, whatever variables and rc files say.
  const bool stays_here = !allocation && layer != kFlagLayer && layers.find("devices");
  if (stays_here || (!from_list && !from_file)) {
    return {Host{.name = context.host_name, .is_local = true, .source = "default"}};
  }
  if (from_list && from_file) {
    throw Error(fmt::format("{} and {} both give the hosts; keep either hosts or hostfile",
                            list.words.front().where(), file.last().where()));
  }
  std::vector<Host> hosts =
      from_list ? listed_hosts(list.words, context) : read_hostfile(file.last(), context);
  if (!allocation) return hosts;
  // The command of --rsh may know a host by another name than the scheduler does.
  return hosts_within(*allocation, std::move(hosts), /*keep_names=*/bool(layers.find("rsh")));
}

std::vector<Host> without_excluded(std::vector<Host> hosts, const OptionValue& excluded,
                                   const LaunchContext& context, const Warn& warn) {
  HostIndex index(hosts, context);
  std::vector<bool> is_excluded(hosts.size());
  for (const Word& word : excluded.words) {
    const std::vector<std::size_t> found = index.find(word);
    for (const std::size_t position : found) is_excluded[position] = true;
    // A list of broken hosts in a variable or rc file may well name some that are not in this job.
    if (found.empty() && excluded.layer == kFlagLayer) {
      warn(fmt::format("{}: {} is not among the job's hosts", word.where(), quote(word.text)));
    }
  }
  std::vector<Host> kept;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    if (!is_excluded[i]) kept.push_back(std::move(hosts[i]));
  }
  if (kept.empty()) {
    throw Error(fmt::format("{}: every host is excluded; exclude fewer, or name more with -H",
                            excluded.words.front().where()));
  }
  return kept;
}

constexpr const char* kDevicesVariable = "PLATOON_DEVICES";

struct DeviceList {
  std::vector<Device> devices;  // empty if no list was given
  std::string source;
};

DeviceList parse_list(const std::vector<Word>& words) {
  if (words.empty()) return {};
  return {parse_devices(words), words.front().source};
}

// Gives `host` one device of `list` for each of its workers, or all of them if it has no count.
void take_devices(Host& host, const DeviceList& list) {
  if (list.devices.empty()) return;
  const int available = static_cast<int>(list.devices.size());
  const int count = host.workers.value.value_or(available);
  if (count > available) {
    throw Error(fmt::format(
        "{} is to run {} workers ({}) but has {} ({}); lower the count, or list more devices: one "
        "named twice is shared",
        host.name, count, host.workers.source, count_of(available, "device"), list.source));
  }
  host.devices = {std::vector(list.devices.begin(), list.devices.begin() + count), list.source};
  host.further_devices.assign(list.devices.begin() + count, list.devices.end());
}

void take_cpus(Host& host, const std::string& source) {
  if (!host.workers.value) host.workers = host.slots;
  take_devices(host, {cpu_devices(host.workers.value.value_or(1)), source});
}

// The [devices] section, matched to the hosts of a job.
class DevicesSection {
 public:
  DevicesSection(RcFiles& files, const std::vector<Host>& hosts, const LaunchContext& context)
      : files_(files), section_(files.section("devices")), entries_(hosts.size()) {
    if (section_ == nullptr) return;
    HostIndex index(hosts, context);
    match(files.defaults(), index);
    match(*section_, index);
  }

  int layer(std::size_t host) const {
    return entries_[host] != nullptr ? entries_[host]->layer : 0;
  }

  // A list is parsed only if a host uses it. The others may be for another version of Platoon, or
  // only for %(name)s.
  const DeviceList& list(std::size_t host) {
    const RcEntry* entry = entries_[host];
    const auto [found, is_new] = lists_.try_emplace(entry);
    if (is_new && entry != nullptr) found->second = parse_list(files_.read_list(*section_, *entry));
    return found->second;
  }

 private:
  // If several keys name a host, the one in the highest file wins. Within a file, a single name
  // beats a range or list, and then a later line beats an earlier one.
  void match(const RcSection& section, HostIndex& index) {
    const auto precedence = [](const RcEntry* entry) {
      return std::tuple(entry->layer, is_one_name(entry->key), entry->lines.front());
    };
    std::vector<const RcEntry*> sorted;
    for (const auto& [key, entry] : section.entries) sorted.push_back(&entry);
    std::sort(sorted.begin(), sorted.end(),
              [&](auto a, auto b) { return precedence(a) < precedence(b); });
    for (const RcEntry* entry : sorted) {
      for (const Word& word : split_list({entry->key, entry->source()})) {
        for (const std::size_t host : index.find_key(word)) entries_[host] = entry;
      }
    }
  }

  RcFiles& files_;
  const RcSection* section_;
  std::vector<const RcEntry*> entries_;  // by host
  std::map<const RcEntry*, DeviceList> lists_;
};

void check_no_gpu(const DeviceList& list, std::string_view flag) {
  for (const Device& device : list.devices) {
    if (device.kind == Device::Kind::cpu) continue;
    throw Error(fmt::format("--cpu and {}{} contradict each other; keep one", flag, device.name));
  }
}

// The `cpu` option, if it is on and no higher layer asks for a type of GPU.
OptionValue find_cpu(Layers& layers) {
  OptionValue cpu = layers.find("cpu");
  if (!cpu || !parse_switch(cpu.last())) return {};
  const OptionValue accelerator = layers.find("accelerator");
  const bool names_type = accelerator && to_lower(accelerator.last().text) != "any";
  if (!names_type || accelerator.layer < cpu.layer) return cpu;
  if (accelerator.layer > cpu.layer) return {};
  throw Error(
      fmt::format("{}: cpu and accelerator contradict each other; keep one", cpu.last().source));
}

// The places that can give a host its devices, and their order of precedence.
class DeviceSources {
 public:
  DeviceSources(const std::vector<Host>& hosts, Layers& layers, const LaunchContext& context)
      : flag_(parse_list(layers.find("devices").words)),
        cpu_(find_cpu(layers)),
        per_host_(layers.find("per-host")),
        variable_(split_list({variable(context, kDevicesVariable), kDevicesVariable})),
        section_(layers.files(), hosts, context),
        hosts_layer_(layer_of_hosts(layers)) {
    if (cpu_.layer == kFlagLayer) check_no_gpu(flag_, "--devices ");
  }

  bool has_variable() const { return !variable_.empty(); }

  // Replaces the devices that the host's entry may name, as in a:cuda0, by those that it is to use.
  void assign(Host& host, std::size_t position) {
    const Setting<std::optional<std::vector<Device>>> named = std::exchange(host.devices, {});
    const DeviceList own{named.value.value_or(std::vector<Device>()), named.source};
    const int own_layer = named.value ? hosts_layer_ : 0;
    const bool has_flag = !flag_.devices.empty();
    const bool variable_applies = !has_flag && std::max(cpu_.layer, own_layer) < kVariableLayer;
    host.takes_login_devices = variable_applies && !host.is_local;

    if (own_layer == kFlagLayer) {
      if (cpu_.layer == kFlagLayer) check_no_gpu(own, host.name + ":");
      take(host, own, kFlagLayer);
    } else if (has_flag) {
      take(host, flag_, kFlagLayer);
    } else if (variable_applies && host.is_local && has_variable()) {
      take(host, parse_list(variable_));
    } else if (own_layer > cpu_.layer && own_layer >= section_.layer(position)) {
      take(host, own, own_layer);
    } else if (section_.layer(position) > cpu_.layer && !section_.list(position).devices.empty()) {
      take(host, section_.list(position));
    } else {
      take(host, {});
      if (cpu_) take_cpus(host, cpu_.last().source);
    }
  }

 private:
  // A `per-host` below `least_layer` does not shorten the list.
  void take(Host& host, const DeviceList& list, int least_layer = 0) const {
    if (per_host_ && per_host_.layer >= least_layer) {
      const int count = parse_worker_count(per_host_.last());
      if (!host.workers.value) host.workers = {count, per_host_.last().source};
    }
    take_devices(host, list);
  }

  DeviceList flag_;
  OptionValue cpu_;  // overrides the lists of its own layer and of those below it
  OptionValue per_host_;
  std::vector<Word> variable_;
  DevicesSection section_;
  int hosts_layer_;
};

bool chooses_devices(const Host& host) { return host.workers.value || host.devices.value; }

// Leaves in force either --gpus or the options that choose devices on each host.
void weigh_gpus(Plan& plan, Layers& layers, Verb verb) {
  const OptionValue rivals[] = {layers.find("per-host"), layers.find("devices"), find_cpu(layers)};
  // In a sweep, the counts and devices in -H say what the hosts offer to all runs together.
  const bool hosts_choose = verb != Verb::sweep && layers.find("hosts").layer == kFlagLayer &&
                            std::ranges::any_of(plan.hosts, chooses_devices);
  const OptionValue gpus = plan.gpus.value > 0 ? layers.find("gpus") : OptionValue{};
  const auto outranks = [&](const OptionValue& rival) { return rival && rival.layer > gpus.layer; };
  if (std::ranges::any_of(rivals, outranks) || (hosts_choose && gpus.layer < kFlagLayer)) {
    plan.gpus = {};
    return layers.overrule("gpus");
  }
  for (const OptionValue& rival : rivals) {
    if (!rival || rival.layer < gpus.layer) continue;
    throw Error(
        fmt::format("{} and {} both choose the devices; keep --gpus for any free GPUs of the "
                    "hosts, or the other for the same on each host",
                    gpus.last().where(), rival.last().where()));
  }
  if (!gpus && always_queues(verb)) plan.gpus = {1};
  if (plan.gpus.value == 0) return;
  layers.overrule("per-host");
  layers.overrule("cpu");
}

// In a sweep on CPUs, -n is the size of a run and no longer that of a host.
void share_cpus(Plan& plan, Layers& layers) {
  const OptionValue per_host = layers.find("per-host");
  plan.cpu_workers = per_host ? parse_worker_count(per_host.last()) : 1;
  for (Host& host : plan.hosts) {
    if (const auto named = std::exchange(host.devices, {}); named.value && !host.workers.value) {
      host.workers = {static_cast<int>(named.value->size()), named.source};
    }
    if (!host.workers.value) host.workers = host.slots;
  }
}

int known_workers(const Host& host) {
  if (host.devices.value) return static_cast<int>(host.devices.value->size());
  return host.workers.value.value_or(1);
}

}  // namespace

int layer_of_hosts(Layers& layers) {
  return std::max(layers.find("hosts").layer, layers.find("hostfile").layer);
}

std::vector<Host> choose_hosts(Layers& layers, const std::optional<Allocation>& allocation,
                               const LaunchContext& context, const Warn& warn) {
  return without_excluded(named_hosts(layers, allocation, context), layers.find("exclude"), context,
                          warn);
}

void assign_devices(Plan& plan, Layers& layers, const LaunchContext& context, const Warn& warn) {
  weigh_gpus(plan, layers, context.verb);
  if (context.verb == Verb::sweep && find_cpu(layers) && !layers.find("devices")) {
    return share_cpus(plan, layers);
  }
  std::vector<Host>& hosts = plan.hosts;
  DeviceSources sources(hosts, layers, context);
  if (sources.has_variable() && std::ranges::none_of(hosts, &Host::is_local)) {
    warn(fmt::format("{} is ignored: it counts on {} alone, which is not among the job's hosts",
                     kDevicesVariable, context.host_name));
  }
  int workers = 0;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    Host& host = hosts[i];
    sources.assign(host, i);
    workers += known_workers(host);
    if (workers > kMaxWorkers) {
      reject({host.name, host.source},
             fmt::format("goes past the limit of {} workers in a job", kMaxWorkers));
    }
  }
}

Host with_login_devices(Host host, const std::string& value) {
  if (host.takes_login_devices) {
    const std::string source = fmt::format("{} on {}", kDevicesVariable, host.name);
    take_devices(host, parse_list(split_list({value, source})));
  }
  return host;
}

}  // namespace platoon::config
