#include "config/planning/device_assignment.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/device_list.hpp"
#include "config/error.hpp"
#include "config/files.hpp"
#include "config/hosts/host_list.hpp"
#include "config/options.hpp"
#include "config/planning/load.hpp"

namespace platoon::config {
namespace {

constexpr const char* kDevicesVariable = "PLATOON_DEVICES";

struct DeviceList {
  std::vector<Device> devices;  // none: no list
  std::string source;
};

DeviceList parse_list(const std::vector<Word>& words) {
  if (words.empty()) return {};
  return {parse_devices(words), words.front().source};
}

// Gives `host` the first of `list`, as many as its count.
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
}

void take_cpus(Host& host, const std::string& source) {
  DeviceList list{{}, source};
  if (!host.workers.value) host.workers = host.slots;
  for (int i = 0; i < host.workers.value.value_or(1); ++i) {
    list.devices.push_back({fmt::format("cpu{}", i), Device::Kind::cpu, i});
  }
  take_devices(host, list);
}

// The [devices] section, matched to the hosts of a job.
class DevicesSection {
 public:
  DevicesSection(RcFiles& files, const std::vector<Host>& hosts, const Context& context)
      : files_(files), section_(files.section("devices")), entries_(hosts.size()) {
    if (section_ == nullptr) return;
    HostIndex index(hosts, context.host_name);
    match(files.defaults(), index);
    match(*section_, index);
  }

  int layer(std::size_t host) const {
    return entries_[host] != nullptr ? entries_[host]->layer : 0;
  }

  // Only lists in use are read: the others may be for another version, or only to be referred to.
  const DeviceList& list(std::size_t host) {
    const RcEntry* entry = entries_[host];
    const auto [found, is_new] = lists_.try_emplace(entry);
    if (is_new && entry != nullptr) found->second = parse_list(files_.read_list(*section_, *entry));
    return found->second;
  }

 private:
  // Of the keys that name a host, that in the highest file counts; within a file, one name beats a
  // range or list, and then the later line the earlier.
  void match(const RcSection& section, HostIndex& index) {
    const auto rank = [](const RcEntry* entry) {
      return std::tuple(entry->layer, is_one_name(entry->key), entry->lines.front());
    };
    std::vector<const RcEntry*> ranked;
    for (const auto& [key, entry] : section.entries) ranked.push_back(&entry);
    std::sort(ranked.begin(), ranked.end(), [&](auto a, auto b) { return rank(a) < rank(b); });
    for (const RcEntry* entry : ranked) {
      for (const Word& word : split_list({entry->key, entry->source()})) {
        for (const std::size_t host : index.find(word)) entries_[host] = entry;
      }
    }
  }

  RcFiles& files_;
  const RcSection* section_;
  std::vector<const RcEntry*> entries_;  // by host
  std::map<const RcEntry*, DeviceList> lists_;
};

void apply_per_host(std::vector<Host>& hosts, const Given& per_host) {
  const int count = parse_worker_count(per_host.last());
  for (Host& host : hosts) {
    if (!host.workers.value) host.workers = {count, per_host.last().source};
  }
}

void check_no_gpu(const DeviceList& list) {
  for (const Device& device : list.devices) {
    if (device.kind == Device::Kind::cpu) continue;
    throw Error(fmt::format("--cpu and --devices {} contradict each other; keep one", device.name));
  }
}

// Nothing unless `cpu` is on. It yields to a type of GPU from a higher layer.
Given find_cpu(Layers& layers) {
  Given cpu = layers.find("cpu");
  if (!cpu || !parse_switch(cpu.last())) return {};
  const Given accelerator = layers.find("accelerator");
  const bool names_type = accelerator && to_lower(accelerator.last().text) != "any";
  if (!names_type || accelerator.layer < cpu.layer) return cpu;
  if (accelerator.layer > cpu.layer) return {};
  throw Error(
      fmt::format("{}: cpu and accelerator contradict each other; keep one", cpu.last().source));
}

int known_workers(const Host& host) {
  if (host.devices.value) return static_cast<int>(host.devices.value->size());
  return host.workers.value.value_or(1);
}

}  // namespace

void assign_devices(std::vector<Host>& hosts, Layers& layers, const Context& context,
                    const Warn& warn) {
  const DeviceList flag = parse_list(layers.find("devices").words);
  const bool has_flag = !flag.devices.empty();

  // `cpu` stands in for the device lists of its own layer and those below it.
  const Given cpu = find_cpu(layers);
  const int cpu_layer = cpu ? cpu.layer : -1;
  if (cpu_layer == kFlagLayer) check_no_gpu(flag);

  // -D asks for one worker each, which a lasting count must not cut short.
  const Given per_host = layers.find("per-host");
  if (per_host && (!has_flag || per_host.layer == kFlagLayer)) apply_per_host(hosts, per_host);

  const std::vector<Word> ours =
      split_list({variable(context, kDevicesVariable), kDevicesVariable});
  if (!ours.empty() && std::none_of(hosts.begin(), hosts.end(), std::mem_fn(&Host::is_local))) {
    warn(fmt::format("{} is ignored: it counts on {} alone, which is not among the job's hosts",
                     kDevicesVariable, context.host_name));
  }

  const bool variable_counts = !has_flag && cpu_layer < kVariableLayer;
  DevicesSection section(layers.files(), hosts, context);
  int workers = 0;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    Host& host = hosts[i];
    host.takes_login_devices = variable_counts && !host.is_local;
    if (has_flag) {
      take_devices(host, flag);
    } else if (variable_counts && host.is_local && !ours.empty()) {
      take_devices(host, parse_list(ours));
    } else if (section.layer(i) > cpu_layer && !section.list(i).devices.empty()) {
      take_devices(host, section.list(i));
    } else if (cpu_layer > 0) {
      take_cpus(host, cpu.last().source);
    }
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
