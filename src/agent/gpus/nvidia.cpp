// Lists and measures NVIDIA's GPUs by reading the output of nvidia-smi.

#include <algorithm>

#include "agent/gpus/vendors.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

constexpr int kNothingFound = 6;
constexpr int kInfoRomCorrupted = 14;  // a warning: the GPU still works

constexpr const char* kCsv = "--format=csv,noheader,nounits";

link::GpuList nvidia_fault(std::string what, const std::string& other_fix = "") {
  return {.fault = link::gpu_fault(std::move(what), "mend the host's NVIDIA driver" + other_fix)};
}

bool has_answered(const ToolAnswer& answer) {
  return answer.failure.empty() || answer.status.code == kInfoRomCorrupted;
}

// The last column takes the rest of the line: it is a name, which may hold commas.
std::vector<std::string> columns_of(std::string_view line, std::size_t count) {
  std::vector<std::string> columns;
  for (std::size_t comma = 0; comma != std::string_view::npos; line.remove_prefix(comma + 1)) {
    comma = columns.size() + 1 < count ? line.find(',') : std::string_view::npos;
    columns.emplace_back(trim(line.substr(0, comma)));
  }
  return columns;
}

// nvidia-smi pads the domain to eight digits, sysfs to four.
std::string as_in_sysfs(std::string_view bus) {
  while (bus.starts_with('0') && bus.find(':') > 4) bus.remove_prefix(1);
  return bus.starts_with('[') ? "" : to_lower(bus);
}

// A process of another PID namespace has no name, and its pid may be someone else's here.
link::GpuUser user_of(const Hardware& hardware, std::string_view pid, const std::string& command,
                      std::string_view memory) {
  const int number = static_cast<int>(leading_number(pid));
  if (command.empty() || command.starts_with('[')) return {number, "", "", leading_number(memory)};
  const std::string program = command.substr(0, command.find(" -"));
  return hardware.identify(number, program.substr(program.rfind('/') + 1), leading_number(memory));
}

// Stands in for the users of a GPU that lists no process but has memory in use, as one that is used
// from another container may.
std::vector<link::GpuUser> unseen_users(std::string_view used_memory) {
  constexpr std::int64_t kMostIdleMib = 1024;
  const std::int64_t used_mib = leading_number(used_memory);
  if (used_mib <= kMostIdleMib) return {};
  return {{.memory_mib = used_mib}};
}

void add_users(link::GpuList& list, const Hardware& hardware, const ToolAnswer& answer) {
  if (!has_answered(answer)) list.users_fault = answer.failure;
  for (link::Gpu& gpu : list.gpus) {
    std::vector<link::GpuUser> users;
    for (const std::string& line : nonblank_lines(answer.output)) {
      const std::vector<std::string> row = columns_of(line, 4);
      if (row.size() == 4 && row[0] == gpu.uuid) {
        users.push_back(user_of(hardware, row[1], row[3], row[2]));
      }
    }
    if (!users.empty()) gpu.users = std::move(users);
  }
}

// A GPU in MIG mode lacks instances until `split_into_instances` finds some.
link::GpuList read_gpus(const Hardware& hardware, const ToolAnswer& answer) {
  // nvidia-smi prints this for a GPU that the driver failed to start, too.
  if (answer.status.code == kNothingFound &&
      trim(answer.output + answer.error) == "No devices were found") {
    const std::optional<Card> card = hardware.first_discrete(Card::nvidia);
    if (!card) return {};
    return nvidia_fault("nvidia-smi finds no GPU, but the kernel shows " + card->describe(),
                        ", or have the scheduler or container grant the GPU");
  }
  if (!has_answered(answer)) return nvidia_fault(answer.failure);
  link::GpuList list;
  for (const std::string& line : nonblank_lines(answer.output)) {
    if (line.starts_with("WARNING")) continue;
    const std::vector<std::string> row = columns_of(line, 7);
    const auto index = parse_number<int>(row[0]);
    if (!index || row.size() < 7 || !row[1].starts_with("GPU-")) {
      return nvidia_fault("nvidia-smi printed: " + line.substr(0, 600));
    }
    link::Gpu gpu{*index, row[1], row[6], leading_number(row[3]), as_in_sysfs(row[2])};
    gpu.users = unseen_users(row[4]);
    gpu.lacks_instances = row[5] == "Enabled";
    list.gpus.push_back(std::move(gpu));
  }
  for (const std::string& line : nonblank_lines(answer.error)) {
    if (line.starts_with("Unable to determine")) return nvidia_fault("nvidia-smi: " + line);
  }
  if (list.gpus.empty()) return nvidia_fault("nvidia-smi printed no GPU");
  return list;
}

// The content of each <tag> in `xml`. nvidia-smi nests no tag within itself.
std::vector<std::string_view> elements(std::string_view xml, const std::string& tag) {
  std::vector<std::string_view> found;
  const std::string closing = "</" + tag + ">";
  for (std::size_t end = xml.find(closing); end != xml.npos; end = xml.find(closing)) {
    const std::string_view before = xml.substr(0, end);
    const std::size_t start = std::min(before.find("<" + tag + ">"), before.find("<" + tag + " "));
    if (start != xml.npos) found.push_back(before.substr(before.find('>', start) + 1));
    xml.remove_prefix(end + closing.size());
  }
  return found;
}

std::string text_of(std::string_view xml, const std::string& tag) {
  const std::vector<std::string_view> found = elements(xml, tag);
  return found.empty() ? "" : std::string(trim(found.front()));
}

std::string instance_ids(std::string_view xml) {
  return text_of(xml, "gpu_instance_id") + "/" + text_of(xml, "compute_instance_id");
}

// Only the full report tells an instance's memory, and which processes run on it.
void add_details(link::Gpu& instance, int number, const Hardware& hardware,
                 std::string_view report) {
  for (const std::string_view gpu : elements(report, "gpu")) {
    if (text_of(gpu, "uuid") != instance.parent_uuid) continue;
    std::string memory;
    for (const std::string_view device : elements(gpu, "mig_device")) {
      if (text_of(device, "index") != std::to_string(number)) continue;
      instance.instance_ids = instance_ids(device);
      memory = text_of(device, "fb_memory_usage");
    }
    instance.memory_mib = leading_number(text_of(memory, "total"));
    for (const std::string_view process : elements(gpu, "process_info")) {
      if (instance_ids(process) != instance.instance_ids) continue;
      instance.users.push_back(user_of(hardware, text_of(process, "pid"),
                                       text_of(process, "process_name"),
                                       text_of(process, "used_memory")));
    }
    if (instance.users.empty()) instance.users = unseen_users(text_of(memory, "used"));
  }
}

// `listing` has lines like "GPU 0: NAME (UUID: GPU-...)", each followed by its instances:
// "MIG 1g.10gb Device 0: (UUID: MIG-...)".
std::vector<link::Gpu> instances_of(const link::Gpu& gpu, const Hardware& hardware,
                                    const std::string& listing, const std::string& report) {
  std::vector<link::Gpu> instances;
  bool is_ours = false;
  for (const std::string& line : nonblank_lines(listing)) {
    const std::vector<std::string> words = words_of(line);
    const std::string uuid = words.back().substr(0, words.back().size() - 1);
    if (words[0] == "GPU") is_ours = uuid == gpu.uuid;
    if (!is_ours || words[0] != "MIG" || words.size() != 6) continue;
    link::Gpu instance{gpu.index, uuid, gpu.name + " MIG " + words[1], 0, gpu.bus};
    instance.parent_uuid = gpu.uuid;
    add_details(instance, static_cast<int>(leading_number(words[3])), hardware, report);
    instances.push_back(std::move(instance));
  }
  return instances;
}

link::GpuList split_into_instances(link::GpuList list, const Hardware& hardware,
                                   const ToolAnswer& listing, const ToolAnswer& report) {
  if (!has_answered(listing)) return nvidia_fault(listing.failure);
  if (report.is_hung) return nvidia_fault(report.failure);
  if (!has_answered(report)) list.users_fault = report.failure;
  for (const link::Gpu& gpu : std::exchange(list.gpus, {})) {
    const std::vector<link::Gpu> found = instances_of(gpu, hardware, listing.output, report.output);
    list.gpus.insert(list.gpus.end(), found.begin(), found.end());
    if (found.empty()) list.gpus.push_back(gpu);
  }
  return list;
}

}  // namespace

void list_nvidia_gpus(const Hardware& hardware, const OnListed& on_done) {
  const std::optional<std::string> tool = hardware.find_tool("nvidia-smi");
  if (!tool) {
    const std::optional<Card> card = hardware.first_discrete(Card::nvidia);
    if (!card) return on_done({});
    return on_done({.fault = link::gpu_fault(
                        "the kernel shows " + card->describe() + ", but nvidia-smi is not in PATH",
                        "install NVIDIA's driver with it")});
  }
  const auto on_answers = [hardware, tool = *tool, on_done](const ToolAnswers& answers) {
    if (answers[1].is_hung) return on_done(nvidia_fault(answers[1].failure));
    link::GpuList list = read_gpus(hardware, answers[0]);
    if (!list.gpus.empty()) add_users(list, hardware, answers[1]);
    if (std::none_of(list.gpus.begin(), list.gpus.end(),
                     std::mem_fn(&link::Gpu::lacks_instances))) {
      return on_done(std::move(list));
    }
    // The full report is slow, so only hosts in MIG mode pay for it.
    hardware.run(tool, {{"-L"}, {"-q", "-x"}}, [hardware, list, on_done](const auto& more) {
      on_done(split_into_instances(list, hardware, more[0], more[1]));
    });
  };
  hardware.run(
      *tool,
      {{"--query-gpu=index,uuid,pci.bus_id,memory.total,memory.used,mig.mode.current,name", kCsv},
       {"--query-compute-apps=gpu_uuid,pid,used_memory,process_name", kCsv}},
      on_answers);
}

void measure_nvidia_gpus(const Hardware& hardware, const OnMeasured& on_done) {
  const std::optional<std::string> tool = hardware.find_tool("nvidia-smi");
  if (!tool) return on_done({});
  const auto on_answers = [on_done](const ToolAnswers& answers) {
    GpuUses uses{.tool_hangs = answers[0].is_hung};
    for (const std::string& line : nonblank_lines(answers[0].output)) {
      const std::vector<std::string> row = columns_of(line, 3);
      if (row.size() != 3) continue;
      uses.by_bus[as_in_sysfs(row[0])] = {parse_number<int>(row[1]).value_or(-1),
                                          parse_number<std::int64_t>(row[2]).value_or(-1)};
    }
    on_done(std::move(uses));
  };
  hardware.run(*tool, {{"--query-gpu=pci.bus_id,utilization.gpu,memory.used", kCsv}}, on_answers);
}

}  // namespace platoon::agent
