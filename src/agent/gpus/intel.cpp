// Lists Intel's GPUs. Their order and tiles come from sysfs, since xpu-smi and Level Zero number
// them differently. xpu-smi adds names, memory and users.

#include <algorithm>

#include "agent/gpus/vendors.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

link::GpuList intel_fault(std::string what, const std::string& other_fix = "") {
  return {.fault =
              link::gpu_fault(std::move(what), "mend the host's Intel GPU driver" + other_fix)};
}

// The xe driver has a folder for each tile, and i915 one for each tile's engines.
int count_tiles(const Hardware& hardware, const Card& card) {
  if (card.is_integrated) return 1;  // its second set of engines is for video
  std::size_t tiles = hardware.numbered(card.folder, "tile").size();
  for (const int number : hardware.numbered(card.folder + "drm", "card")) {
    const std::string engines = card.folder + "drm/card" + std::to_string(number) + "/gt";
    tiles = std::max(tiles, hardware.numbered(engines, "gt").size());
  }
  return std::max(1, static_cast<int>(tiles));
}

// In Level Zero's order: by bus, but the integrated one last.
link::GpuList read_sysfs(const Hardware& hardware) {
  std::vector<Card> cards = hardware.cards(Card::intel);
  std::stable_partition(cards.begin(), cards.end(),
                        [](const Card& card) { return !card.is_integrated; });
  link::GpuList list;
  for (const Card& card : cards) {
    const std::vector<int> nodes = hardware.numbered(card.folder + "drm", "renderD");
    if (nodes.empty() || !hardware.may_use("/dev/dri/renderD" + std::to_string(nodes[0]))) continue;
    link::Gpu& gpu = list.gpus.emplace_back();
    gpu.index = static_cast<int>(list.gpus.size()) - 1;
    gpu.name = "Intel GPU " + hardware.read(card.folder + "device");
    gpu.bus = card.bus;
    gpu.is_integrated = card.is_integrated;
    gpu.tiles = count_tiles(hardware, card);
  }
  return list;
}

// Splits a line such as 0,"Intel(R) Graphics [0x56c0]","2050 MHz".
std::vector<std::string> columns_of(const std::string& line) {
  std::vector<std::string> columns(1);
  bool is_quoted = false;
  for (const char c : line) {
    if (c == '"') {
      is_quoted = !is_quoted;
    } else if (c == ',' && !is_quoted) {
      columns.emplace_back();
    } else {
      columns.back() += c;
    }
  }
  return columns;
}

// `table` has the columns PID, Command, DeviceID, SHR and MEM, the last in KiB.
std::vector<link::GpuUser> users_of(const Hardware& hardware, const std::string& device_id,
                                    const std::string& table) {
  std::vector<link::GpuUser> users;
  for (const std::string& line : nonblank_lines(table)) {
    const std::vector<std::string> words = words_of(line);
    const auto pid = parse_number<int>(words[0]);
    if (!pid || words.size() < 5 || words[words.size() - 3] != device_id) continue;
    const std::string program = join({words.begin() + 1, words.end() - 3}, " ");
    const std::int64_t memory_mib = leading_number(words.back()) >> 10;
    if (memory_mib < kLeastUsedMib || program == "xpu-smi" || program == "xpumd") continue;
    users.push_back(hardware.identify(*pid, program, memory_mib));
  }
  return users;
}

link::GpuList add_details(link::GpuList list, const Hardware& hardware, const ToolAnswer& devices,
                          const ToolAnswer& processes) {
  if (!devices.failure.empty()) return intel_fault(devices.failure);
  if (processes.is_hung) return intel_fault(processes.failure);
  // xpu-smi exits with 0 even after it has printed an error.
  list.users_fault = processes.output.starts_with("Error:")
                         ? "xpu-smi printed: " + nonblank_lines(processes.output).front()
                         : processes.failure;
  for (link::Gpu& gpu : list.gpus) {
    bool is_listed = false;
    for (const std::string& line : nonblank_lines(devices.output)) {
      // A GPU in a bad state is listed with no id.
      const std::vector<std::string> row = columns_of(line);
      if (row.size() != 5 || !parse_number<int>(row[0]) || to_lower(row[3]) != gpu.bus) continue;
      is_listed = true;
      gpu.name = row[1];
      gpu.uuid = row[2];
      gpu.memory_mib = leading_number(row[4]);
      gpu.users = users_of(hardware, row[0], processes.output);
    }
    if (!is_listed && !gpu.is_integrated) {
      gpu.defect = "xpu-smi does not list the Intel GPU at " + gpu.bus;
    }
  }
  const bool has_working_card = std::ranges::any_of(
      list.gpus, [](const link::Gpu& gpu) { return !gpu.is_integrated && gpu.defect.empty(); });
  if (!has_working_card) return intel_fault(list.gpus.front().defect);
  return list;
}

}  // namespace

void list_intel_gpus(const Hardware& hardware, const OnListed& on_done) {
  link::GpuList list = read_sysfs(hardware);
  const bool can_use_card = !list.gpus.empty() && !list.gpus.front().is_integrated;
  if (const auto card = hardware.first_discrete(Card::intel); card && !can_use_card) {
    return on_done(intel_fault("the kernel shows " + card->describe() +
                                   ", but no /dev/dri/renderD* of it that this user may open",
                               ", or join the group that owns the file"));
  }
  // Most hosts with Intel graphics run their jobs on other GPUs, and should not wait for the tool.
  const std::optional<std::string> tool =
      can_use_card ? hardware.find_tool("xpu-smi") : std::nullopt;
  if (!tool) {
    list.users_fault = can_use_card ? "xpu-smi is not in PATH" : "the GPU is integrated";
    return on_done(std::move(list));
  }
  // The numbers select the columns: id, name, UUID, bus and memory.
  hardware.run(*tool, {{"discovery", "--dump", "1,2,4,11,16"}, {"ps"}},
               [hardware, list, on_done](const ToolAnswers& answers) {
                 on_done(add_details(list, hardware, answers[0], answers[1]));
               });
}

}  // namespace platoon::agent
