// AMD's GPUs, from the files of the kernel's compute driver. ROCr numbers them from the same
// files, which rocm-smi and amd-smi do not, so those tools' numbers would not do for a mask.

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <map>

#include "agent/gpus/parsing.hpp"
#include "agent/gpus/vendors.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

constexpr const char* kNodes = "/sys/class/kfd/kfd/topology/nodes/";
constexpr const char* kProcesses = "/sys/class/kfd/kfd/proc/";

// By PCI device id, with the words of Ray's type names, which libdrm's names lack.
constexpr std::pair<int, const char*> kInstincts[] = {
    {0x738c, "MI100"},     {0x7408, "MI250X"},     {0x740c, "MI250X/MI250"}, {0x740f, "MI210"},
    {0x74a0, "MI300A"},    {0x74a1, "MI300X OAM"}, {0x74a2, "MI308X OAM"},   {0x74a5, "MI325X OAM"},
    {0x74a9, "MI300X HF"}, {0x74b5, "MI300X VF"},  {0x75a0, "MI350X OAM"},   {0x75a3, "MI355X OAM"},
};

using Properties = std::map<std::string, std::uint64_t>;

Properties read_properties(const Machine& machine, const std::string& folder) {
  Properties properties;
  for (const std::string& line : nonblank_lines(machine.read(folder + "properties"))) {
    const std::vector<std::string> words = words_of(line);
    properties[words.front()] = parse_number<std::uint64_t>(words.back()).value_or(0);
  }
  return properties;
}

std::string hex(std::uint64_t number, int digits) {
  char text[17];
  std::snprintf(text, sizeof text, "%0*" PRIx64, digits, number);
  return text;
}

std::string name_of(const Machine& machine, int device, int revision) {
  for (const auto& [id, model] : kInstincts) {
    if (id == device) return std::string("AMD Instinct ") + model;
  }
  for (const std::string prefix : {"/opt/amdgpu", "/usr"}) {
    for (const std::string& line :
         nonblank_lines(machine.read(prefix + "/share/libdrm/amdgpu.ids"))) {
      const std::vector<std::string> row = split(line, ',');
      if (row.size() == 3 && hex_number(row[0]) == device && hex_number(trim(row[1])) == revision) {
        return std::string(trim(row[2]));
      }
    }
  }
  return "AMD GPU 0x" + hex(device, 4);
}

std::vector<link::GpuUser> users_of(const Machine& machine, const std::string& gpu_id) {
  std::vector<link::GpuUser> users;
  for (const int pid : machine.numbered(kProcesses, "")) {
    const std::string file = kProcesses + std::to_string(pid) + "/vram_" + gpu_id;
    const std::int64_t memory_mib = leading_number(machine.read(file)) >> 20;
    if (memory_mib >= kLeastUsedMib) users.push_back(machine.identify(pid, "", memory_mib));
  }
  return users;
}

link::Gpu read_gpu(const Machine& machine, const std::string& folder, Properties& properties) {
  link::Gpu gpu;
  if (properties["unique_id"] != 0) gpu.uuid = "GPU-" + hex(properties["unique_id"], 16);
  // The partitions of one card are nodes of their own, numbered in the bits of the PCI function.
  const std::uint64_t location = properties["location_id"];
  const std::string slot = join(
      {hex(properties["domain"], 4), hex(location >> 8 & 0xff, 2), hex(location >> 3 & 0x1f, 2)},
      ":");
  gpu.bus = slot + "." + hex(location & 7, 1);
  std::optional<Card> own;
  for (const Card& card : machine.cards(Card::amd)) {
    if (card.bus == gpu.bus || (!own && card.bus.starts_with(slot))) own = card;
  }
  int revision = 0;
  if (own) {
    gpu.bus = own->bus;
    gpu.is_integrated = own->is_integrated;
    revision = hex_number(machine.read(own->folder + "revision"));
  }
  gpu.name = name_of(machine, static_cast<int>(properties["device_id"]), revision);
  for (const int bank : machine.numbered(folder + "mem_banks", "")) {
    Properties memory =
        read_properties(machine, folder + "mem_banks/" + std::to_string(bank) + "/");
    gpu.memory_mib += static_cast<std::int64_t>(memory["size_in_bytes"] >> 20);
  }
  gpu.users = users_of(machine, machine.read(folder + "gpu_id"));
  return gpu;
}

}  // namespace

void list_amd_gpus(const Machine& machine, const OnListed& on_done) {
  link::GpuList list;
  bool is_denied = false;
  for (const int node : machine.numbered(kNodes, "")) {
    const std::string folder = kNodes + std::to_string(node) + "/";
    // A node that the control group denies cannot be read. Like ROCr, give it no number.
    Properties properties = read_properties(machine, folder);
    if (!properties.empty() && properties["simd_count"] == 0) continue;  // a processor
    if (properties.empty() || !machine.may_use("/dev/kfd") ||
        !machine.may_use("/dev/dri/renderD" + std::to_string(properties["drm_render_minor"]))) {
      is_denied = true;
      continue;
    }
    list.gpus.push_back(read_gpu(machine, folder, properties));
    list.gpus.back().index = static_cast<int>(list.gpus.size()) - 1;
  }
  // A processor's graphics must not stand in for a card that failed.
  const std::optional<Card> card = machine.first_discrete(Card::amd);
  const bool has_any = std::any_of(list.gpus.begin(), list.gpus.end(), [&](const link::Gpu& gpu) {
    return !card || !gpu.is_integrated;
  });
  if (!has_any && is_denied) {
    list.fault =
        "this user may not open /dev/kfd and /dev/dri/renderD* for its AMD GPUs\n"
        "join the group that owns them, or have the scheduler or container grant them";
  } else if (!has_any && card) {
    list.fault = "the kernel shows " + card->describe() +
                 ", but /sys/class/kfd does not list it\nmend the host's amdgpu driver";
  }
  on_done(std::move(list));
}

std::map<std::string, link::GpuUse> measure_amd_gpus(const Machine& machine) {
  std::map<std::string, link::GpuUse> uses;
  for (const Card& card : machine.cards(Card::amd)) {
    const auto bytes = parse_number<std::int64_t>(machine.read(card.folder + "mem_info_vram_used"));
    uses[card.bus] = {
        parse_number<int>(machine.read(card.folder + "gpu_busy_percent")).value_or(-1),
        bytes ? *bytes >> 20 : -1};
  }
  return uses;
}

}  // namespace platoon::agent
