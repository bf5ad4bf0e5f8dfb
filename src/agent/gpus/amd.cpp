// Lists AMD's GPUs from the files of the kernel's compute driver. ROCr numbers GPUs from the same
// files, but rocm-smi and amd-smi do not, so their numbers would be wrong in ROCR_VISIBLE_DEVICES.

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <map>

#include "agent/gpus/vendors.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

constexpr const char* kNodes = "/sys/class/kfd/kfd/topology/nodes/";
constexpr const char* kProcesses = "/sys/class/kfd/kfd/proc/";

// Model names by PCI device id. They hold the words of Ray's type names, which libdrm's names lack.
constexpr std::pair<int, const char*> kInstincts[] = {
    {0x738c, "MI100"},     {0x7408, "MI250X"},     {0x740c, "MI250X/MI250"}, {0x740f, "MI210"},
    {0x74a0, "MI300A"},    {0x74a1, "MI300X OAM"}, {0x74a2, "MI308X OAM"},   {0x74a5, "MI325X OAM"},
    {0x74a9, "MI300X HF"}, {0x74b5, "MI300X VF"},  {0x75a0, "MI350X OAM"},   {0x75a3, "MI355X OAM"},
};

using Properties = std::map<std::string, std::uint64_t>;

Properties read_properties(const Hardware& hardware, const std::string& folder) {
  Properties properties;
  for (const std::string& line : nonblank_lines(hardware.read(folder + "properties"))) {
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

std::string name_of(const Hardware& hardware, int device, int revision) {
  for (const auto& [id, model] : kInstincts) {
    if (id == device) return std::string("AMD Instinct ") + model;
  }
  for (const std::string prefix : {"/opt/amdgpu", "/usr"}) {
    for (const std::string& line :
         nonblank_lines(hardware.read(prefix + "/share/libdrm/amdgpu.ids"))) {
      const std::vector<std::string> row = split(line, ',');
      if (row.size() == 3 && hex_number(row[0]) == device && hex_number(trim(row[1])) == revision) {
        return std::string(trim(row[2]));
      }
    }
  }
  return "AMD GPU 0x" + hex(device, 4);
}

std::vector<link::GpuUser> users_of(const Hardware& hardware, const std::string& gpu_id) {
  std::vector<link::GpuUser> users;
  for (const int pid : hardware.numbered(kProcesses, "")) {
    const std::string file = kProcesses + std::to_string(pid) + "/vram_" + gpu_id;
    const std::int64_t memory_mib = leading_number(hardware.read(file)) >> 20;
    if (memory_mib >= kLeastUsedMib) users.push_back(hardware.identify(pid, "", memory_mib));
  }
  return users;
}

// The memory controller's counts are "ue: N" for uncorrected errors, and then "ce: N".
std::string concern_of(const Hardware& hardware, const Card& card) {
  const std::string counts = hardware.read(card.folder + "ras/umc_err_count");
  const std::int64_t errors = counts.starts_with("ue:") ? leading_number(counts.substr(3)) : 0;
  return errors == 0 ? "" : "has had " + count_of(errors, "uncorrected memory error");
}

link::Gpu read_gpu(const Hardware& hardware, const std::string& folder, Properties& properties) {
  link::Gpu gpu;
  if (properties["unique_id"] != 0) gpu.uuid = "GPU-" + hex(properties["unique_id"], 16);
  // The partitions of one card are nodes of their own, numbered in the bits of the PCI function.
  const std::uint64_t location = properties["location_id"];
  const std::string slot = join(
      {hex(properties["domain"], 4), hex(location >> 8 & 0xff, 2), hex(location >> 3 & 0x1f, 2)},
      ":");
  gpu.bus = slot + "." + hex(location & 7, 1);
  std::optional<Card> own;
  for (const Card& card : hardware.cards(Card::amd)) {
    if (card.bus == gpu.bus || (!own && card.bus.starts_with(slot))) own = card;
  }
  int revision = 0;
  if (own) {
    gpu.bus = own->bus;
    gpu.is_integrated = own->is_integrated;
    gpu.concern = concern_of(hardware, *own);
    revision = hex_number(hardware.read(own->folder + "revision"));
  }
  gpu.name = name_of(hardware, static_cast<int>(properties["device_id"]), revision);
  for (const int bank : hardware.numbered(folder + "mem_banks", "")) {
    Properties memory =
        read_properties(hardware, folder + "mem_banks/" + std::to_string(bank) + "/");
    gpu.memory_mib += static_cast<std::int64_t>(memory["size_in_bytes"] >> 20);
  }
  gpu.users = users_of(hardware, hardware.read(folder + "gpu_id"));
  return gpu;
}

}  // namespace

void list_amd_gpus(const Hardware& hardware, const OnListed& on_done) {
  link::GpuList list;
  bool is_denied = false;
  for (const int node : hardware.numbered(kNodes, "")) {
    const std::string folder = kNodes + std::to_string(node) + "/";
    // A node that the control group denies cannot be read. Like ROCr, give it no number.
    Properties properties = read_properties(hardware, folder);
    if (!properties.empty() && properties["simd_count"] == 0) continue;  // a CPU
    if (properties.empty() || !hardware.may_use("/dev/kfd") ||
        !hardware.may_use("/dev/dri/renderD" + std::to_string(properties["drm_render_minor"]))) {
      is_denied = true;
      continue;
    }
    list.gpus.push_back(read_gpu(hardware, folder, properties));
    list.gpus.back().index = static_cast<int>(list.gpus.size()) - 1;
  }
  // An integrated GPU must not hide that a discrete one has failed.
  const std::optional<Card> card = hardware.first_discrete(Card::amd);
  const bool has_any = std::any_of(list.gpus.begin(), list.gpus.end(), [&](const link::Gpu& gpu) {
    return !card || !gpu.is_integrated;
  });
  if (!has_any && is_denied) {
    list.fault = link::gpu_fault(
        "this user may not open /dev/kfd and /dev/dri/renderD* for its AMD GPUs",
        "join the group that owns them, or have the scheduler or container grant them");
  } else if (!has_any && card) {
    list.fault = link::gpu_fault(
        "the kernel shows " + card->describe() + ", but /sys/class/kfd does not list it",
        "mend the host's amdgpu driver");
  }
  on_done(std::move(list));
}

std::map<std::string, link::GpuUse> measure_amd_gpus(const Hardware& hardware) {
  std::map<std::string, link::GpuUse> uses;
  for (const Card& card : hardware.cards(Card::amd)) {
    const auto bytes =
        parse_number<std::int64_t>(hardware.read(card.folder + "mem_info_vram_used"));
    uses[card.bus] = {
        parse_number<int>(hardware.read(card.folder + "gpu_busy_percent")).value_or(-1),
        bytes ? *bytes >> 20 : -1};
  }
  return uses;
}

}  // namespace platoon::agent
