// Lists and measures NVIDIA's GPUs by reading the output of nvidia-smi.

#include <algorithm>

#include "agent/gpus/nvidia_health.hpp"
#include "agent/gpus/vendors.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

constexpr int kNothingFound = 6;
constexpr int kInfoRomCorrupted = 14;  // a warning: the GPU still works

constexpr const char* kCsv = "--format=csv,noheader,nounits";
constexpr std::string_view kNoHandle = "device handle for gpu";

// The answers to `queries` come in this order. Only some drivers are asked the last.
enum Query : std::uint8_t { kFacts, kUsers, kHealth, kRemapping };

// A GPU that requires a reset still gives its name and memory, but no state or temperature. These
// have a query of their own, so that a driver which refuses them still lists its GPUs.
std::vector<std::vector<std::string>> queries(const HealthFields& fields) {
  std::vector<std::vector<std::string>> runs{
      {"--query-gpu=index,uuid,pci.bus_id,memory.total,memory.used,mig.mode.current,name", kCsv},
      {"--query-compute-apps=gpu_uuid,pid,used_memory,process_name", kCsv},
      {"--query-gpu=index,compute_mode,pstate,temperature.gpu" + fields.names(), kCsv}};
  if (const auto query = fields.remapping_query()) runs.push_back({*query, kCsv});
  return runs;
}

link::GpuList nvidia_fault(std::string what, const std::string& other_fix = "") {
  return {.fault = link::gpu_fault(std::move(what), "mend the host's NVIDIA driver" + other_fix)};
}

// The lines that tell of a GPU which the driver cannot reach, as when it has fallen off the bus.
std::vector<std::string> complaints_in(const ToolAnswer& answer) {
  std::vector<std::string> lines = nonblank_lines(answer.output + "\n" + answer.error);
  std::erase_if(lines, [](const std::string& line) {
    return to_lower(line).find(kNoHandle) == std::string::npos;
  });
  return lines;
}

// Some drivers exit with an error for one unreachable GPU, though they have listed the others.
bool has_answered(const ToolAnswer& answer) {
  return answer.failure.empty() || answer.status.code == kInfoRomCorrupted ||
         !complaints_in(answer).empty();
}

// In place of a value that it lacks, nvidia-smi prints the reason in brackets, such as "[N/A]".
bool is_value(std::string_view column) { return !column.starts_with('[') && column != "N/A"; }

// Most reasons, such as "[Insufficient Permissions]" or "[Unknown Error]", occur on GPUs that work.
std::string defect_in(const std::string& line) {
  for (const char* words : {"GPU requires reset", "GPU is lost"}) {
    if (line.find(words) != std::string::npos) return words;
  }
  return "";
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
  return is_value(bus) ? to_lower(bus) : "";
}

// A process of another PID namespace has no name, and its pid may be someone else's here.
link::GpuUser user_of(const Hardware& hardware, std::string_view pid, const std::string& command,
                      std::string_view memory) {
  const int number = static_cast<int>(leading_number(pid));
  if (command.empty() || command.starts_with('[')) return {number, "", "", leading_number(memory)};
  const std::string program = command.substr(0, command.find(" -"));
  return hardware.identify(number, base_name(program), leading_number(memory));
}

// Stands in for the users of a GPU that lists no process but has memory in use, as one that is used
// from another container may.
std::vector<link::GpuUser> unseen_users(std::int64_t used_mib) {
  constexpr std::int64_t kMostIdleMib = 1024;
  if (used_mib <= kMostIdleMib) return {};
  return {{.memory_mib = used_mib}};
}

void add_users(link::GpuList& list, const Hardware& hardware, const ToolAnswer& answer) {
  if (!has_answered(answer)) list.users_fault = answer.failure;
  for (link::Gpu& gpu : list.gpus) {
    std::vector<link::GpuUser> users;
    for (const std::string& line : nonblank_lines(answer.output)) {
      const std::vector<std::string> row = columns_of(line, 4);
      if (row.size() == 4 && row[0] == gpu.uuid && is_value(row[1])) {
        users.push_back(user_of(hardware, row[1], row[3], row[2]));
      }
    }
    if (!users.empty()) gpu.users = std::move(users);
  }
}

void add_health(link::GpuList& list, const ToolAnswer& answer, const HealthFields& fields) {
  constexpr std::size_t kFixedColumns = 4;
  for (const std::string& line : nonblank_lines(answer.output)) {
    const std::vector<std::string> row = columns_of(line, kFixedColumns + fields.count());
    for (link::Gpu& gpu : list.gpus) {
      if (row.size() < 3 || parse_number<int>(row[0]) != gpu.index) continue;
      gpu.is_prohibited = row[1] == "Prohibited";
      if (gpu.defect.empty()) gpu.defect = defect_in(line);
      if (row.size() == kFixedColumns + fields.count())
        gpu.concern = HealthFields::concern_in({row.begin() + kFixedColumns, row.end()});
    }
  }
}

void add_remapping(link::GpuList& list, const ToolAnswer& answer) {
  for (const std::string& line : nonblank_lines(answer.output)) {
    const std::vector<std::string> row = columns_of(line, 3);
    for (link::Gpu& gpu : list.gpus) {
      if (row.size() == 3 && as_in_sysfs(row[0]) == gpu.bus && gpu.concern.empty())
        gpu.concern = HealthFields::concern_in_remapping(row[1], row[2]);
    }
  }
}

// A complaint ends in "GPU1: 0000:2A:00.0: REASON", and may lack the number or the bus. The GPU
// keeps its number, so that cudaN means the same GPU as before for every N.
void add_unreachable(std::vector<link::Gpu>& gpus, const std::string& complaint) {
  const auto is_taken = [&gpus](int index) {
    return std::ranges::count(gpus, index, &link::Gpu::index) > 0;
  };
  link::Gpu gpu{.name = "an NVIDIA GPU", .defect = complaint.substr(0, 200)};
  while (is_taken(gpu.index)) ++gpu.index;
  const std::string rest = complaint.substr(to_lower(complaint).find(kNoHandle) + kNoHandle.size());
  for (std::string word : words_of(rest)) {
    if (word.ends_with(':')) word.pop_back();
    if (std::ranges::count(word, ':') == 2) gpu.bus = as_in_sysfs(word);
    gpu.index = parse_number<int>(word).value_or(gpu.index);
  }
  const bool is_known = !gpu.bus.empty() && std::ranges::count(gpus, gpu.bus, &link::Gpu::bus) > 0;
  if (!is_known && !is_taken(gpu.index)) gpus.push_back(std::move(gpu));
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
  const std::vector<std::string> lines = nonblank_lines(answer.output);
  for (const std::string& line : lines) {
    const std::vector<std::string> row = columns_of(line, 7);
    const auto index = parse_number<int>(row[0]);
    if (!index) continue;  // a warning, from the driver or from a wrapper
    if (row.size() < 7) return nvidia_fault("nvidia-smi printed: " + line.substr(0, 600));
    link::Gpu gpu{*index, is_value(row[1]) ? row[1] : "",
                  is_value(row[6]) ? row[6] : "an NVIDIA GPU", leading_number(row[3]),
                  as_in_sysfs(row[2])};
    gpu.users = unseen_users(leading_number(row[4]));
    gpu.lacks_instances = row[5] == "Enabled";
    gpu.defect = row[1] == "[Unknown Error]" ? "Unknown Error" : defect_in(line);
    list.gpus.push_back(std::move(gpu));
  }
  const std::vector<std::string> complaints = complaints_in(answer);
  if (list.gpus.empty()) {
    const std::string said = join(complaints.empty() ? lines : complaints, " ").substr(0, 600);
    return nvidia_fault("nvidia-smi printed" + (said.empty() ? " no GPU" : ": " + said));
  }
  for (const std::string& complaint : complaints) add_unreachable(list.gpus, complaint);
  std::ranges::stable_sort(list.gpus, {}, &link::Gpu::index);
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
    if (instance.users.empty())
      instance.users = unseen_users(leading_number(text_of(memory, "used")));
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
    instance.defect = gpu.defect;
    instance.concern = gpu.concern;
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

bool has_only_unseen_user(const link::Gpu& gpu) {
  return gpu.users.size() == 1 && gpu.users.front().pid == 0;
}

// Only the full report lists graphics processes. On a GPU that drives a display they are a desktop,
// and on another they are somebody's job, such as a simulator.
link::GpuList without_desktops(link::GpuList list, std::string_view report) {
  for (const std::string_view facts : elements(report, "gpu")) {
    const auto gpu = std::ranges::find(list.gpus, text_of(facts, "uuid"), &link::Gpu::uuid);
    if (gpu == list.gpus.end() || !has_only_unseen_user(*gpu)) continue;
    if (text_of(facts, "display_active") != "Enabled") continue;
    std::int64_t used_mib = gpu->users.front().memory_mib;
    for (const std::string_view process : elements(facts, "process_info")) {
      if (text_of(process, "type") != "G") continue;
      used_mib -= leading_number(text_of(process, "used_memory"));
    }
    gpu->users = unseen_users(used_mib);
  }
  return list;
}

void finish_listing(const Hardware& hardware, const std::string& tool, const ToolAnswers& answers,
                    const OnListed& on_done) {
  for (const Query query : {kFacts, kUsers, kHealth}) {
    if (answers[query].is_hung) return on_done(nvidia_fault(answers[query].failure));
  }
  link::GpuList list = read_gpus(hardware, answers[kFacts]);
  if (!list.gpus.empty()) add_users(list, hardware, answers[kUsers]);
  add_health(list, answers[kHealth], HealthFields(tool));
  if (answers.size() > kRemapping) add_remapping(list, answers[kRemapping]);
  // The full report is slow, so only hosts in MIG mode or with unexplained memory pay for it.
  if (std::ranges::any_of(list.gpus, &link::Gpu::lacks_instances)) {
    hardware.run(tool, {{"-L"}, {"-q", "-x"}}, [hardware, list, on_done](const auto& more) {
      on_done(
          split_into_instances(without_desktops(list, more[1].output), hardware, more[0], more[1]));
    });
  } else if (std::ranges::any_of(list.gpus, has_only_unseen_user)) {
    hardware.run(tool, {{"-q", "-x"}}, [list, on_done](const ToolAnswers& report) {
      on_done(without_desktops(list, report[0].output));
    });
  } else {
    on_done(std::move(list));
  }
}

// Older drivers answer no query about all GPUs once one is unreachable, but do answer about each.
void ask_card_by_card(const Hardware& hardware, const std::string& tool, const OnListed& on_done,
                      const ToolAnswers& about_all) {
  std::vector<std::vector<std::string>> runs;
  for (const Card& card : hardware.cards(Card::nvidia)) {
    for (std::vector<std::string>& query : queries(HealthFields(tool))) {
      query.push_back("--id=" + card.bus);
      runs.push_back(std::move(query));
    }
  }
  hardware.run(tool, runs, [hardware, tool, on_done, about_all](const ToolAnswers& about_each) {
    ToolAnswers joined = about_all;
    for (std::size_t run = 0; run < about_each.size(); ++run) {
      joined[run % joined.size()].output += "\n" + about_each[run].output;
    }
    finish_listing(hardware, tool, joined, on_done);
  });
}

// Asks the queries from `answers.size()` on. Only the health query is asked again after a refusal.
void ask_queries(const Hardware& hardware, const std::string& tool, const ToolAnswers& answers,
                 const OnListed& on_done) {
  std::vector<std::vector<std::string>> runs = queries(HealthFields(tool));
  runs.erase(runs.begin(), runs.begin() + std::ssize(answers));
  hardware.run(tool, runs, [hardware, tool, answers, on_done](const ToolAnswers& more) {
    ToolAnswers all = answers;
    all.insert(all.end(), more.begin(), more.end());
    const ToolAnswer& facts = all[kFacts];
    if (HealthFields(tool).drop_refused(all[kHealth])) {
      ask_queries(hardware, tool, {facts, all[kUsers]}, on_done);
    } else if (!complaints_in(facts).empty() && read_gpus(hardware, facts).fault) {
      ask_card_by_card(hardware, tool, on_done, all);
    } else {
      finish_listing(hardware, tool, all, on_done);
    }
  });
}

link::GpuList list_without_tool(const Hardware& hardware) {
  if (const std::optional<Card> card = hardware.first_discrete(Card::nvidia)) {
    return {.fault = link::gpu_fault(
                "the kernel shows " + card->describe() + ", but nvidia-smi is not in PATH",
                "install NVIDIA's driver with it")};
  }
  // A Jetson has one GPU, which is on no PCI bus, and has no nvidia-smi before JetPack 6.
  if (!hardware.may_use("/dev/nvhost-ctrl-gpu")) return {};
  const std::string board = split(hardware.read("/proc/device-tree/model"), '\0').front();
  return {.gpus = {{.name = board.empty() ? "NVIDIA Jetson" : board}},
          .users_fault = "nvidia-smi is not in PATH"};
}

}  // namespace

void list_nvidia_gpus(const Hardware& hardware, const OnListed& on_done) {
  const std::optional<std::string> tool = hardware.find_tool("nvidia-smi");
  if (!tool) return on_done(list_without_tool(hardware));
  ask_queries(hardware, *tool, {}, on_done);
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
