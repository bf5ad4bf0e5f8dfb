#include "launcher/hosts/devices/masks.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.hpp"
#include "config/words.hpp"

namespace platoon::launcher {
namespace {

using Kind = config::Device::Kind;
using Gpus = std::vector<VisibleGpu>;

constexpr const char* kCudaMask = "CUDA_VISIBLE_DEVICES";
constexpr const char* kCudaOrder = "CUDA_DEVICE_ORDER";
constexpr const char* kBusOrder = "PCI_BUS_ID";
constexpr const char* kRocrMask = "ROCR_VISIBLE_DEVICES";
constexpr const char* kHipMask = "HIP_VISIBLE_DEVICES";
constexpr const char* kOpenClMask = "GPU_DEVICE_ORDINAL";
constexpr const char* kZeMask = "ZE_AFFINITY_MASK";
constexpr const char* kSyclMask = "ONEAPI_DEVICE_SELECTOR";
constexpr std::string_view kLevelZero = "level_zero:";

// Every release must give a GPU the same key. Only NVIDIA's UUIDs are sure to differ within a host.
link::GpuKey claim_key_of(Kind kind, const link::Gpu& gpu, int tile = 0) {
  const std::string place = gpu.bus.empty() ? std::to_string(gpu.index) : gpu.bus;
  const std::uint64_t hash = fnv_hash(
      kind == Kind::cuda && has_cuda_uuid(gpu) ? gpu.uuid : place + "/" + std::to_string(tile));
  return static_cast<link::GpuKey>(hash ^ (hash >> 32)) | 1;
}

void count_off(Gpus& gpus, const std::string& prefix) {
  for (int number = 0; VisibleGpu & gpu : gpus) {
    gpu.number = number++;
    gpu.name = prefix + std::to_string(gpu.number);
  }
}

// Applies a mask as CUDA, ROCr and HIP do: in its order, up to the first unknown or repeated entry.
void apply(VisibleGpus& vendor, const std::string& variable, const std::string& mask) {
  std::vector<const VisibleGpu*> picked;
  for (const std::string& part : split(mask, ',')) {
    const std::string_view entry = trim(part);
    std::vector<const VisibleGpu*> found = find_by_uuid(vendor.gpus, entry);
    for (const VisibleGpu& gpu : vendor.gpus) {
      if (found.empty() && parse_number<int>(entry) == gpu.number) found = {&gpu};
    }
    if (found.size() != 1 || std::count(picked.begin(), picked.end(), found[0]) > 0) break;
    picked.push_back(found[0]);
  }
  Gpus left;
  for (const VisibleGpu* gpu : picked) left.push_back(*gpu);
  if (left.size() < vendor.gpus.size()) {
    vendor.masked_by += (vendor.masked_by.empty() ? "" : " and ") + variable;
  }
  vendor.gpus = std::move(left);
}

bool is_one_model(const std::vector<link::Gpu>& gpus) {
  std::set<std::string> models;
  for (const link::Gpu& gpu : gpus) {
    if (gpu.defect.empty()) models.insert(gpu.name.substr(0, gpu.name.find(" MIG ")));
  }
  return models.size() <= 1;
}

// Numbered as CUDA numbers them under PCI_BUS_ID.
Gpus in_bus_order(const std::vector<link::Gpu>& gpus) {
  const bool has_buses = std::ranges::none_of(gpus, [](auto& gpu) { return gpu.bus.empty(); });
  const auto place_of = [has_buses](const link::Gpu& gpu) {
    return std::pair(has_buses ? gpu.bus : "", gpu.index);
  };
  std::set<std::pair<std::string, int>> places;
  for (const link::Gpu& gpu : gpus) places.insert(place_of(gpu));
  Gpus numbered;
  for (const link::Gpu& gpu : gpus) {
    const auto place = std::distance(places.begin(), places.find(place_of(gpu)));
    numbered.push_back(
        {gpu, std::to_string(place), static_cast<int>(place), "", claim_key_of(Kind::cuda, gpu)});
  }
  return numbered;
}

// Workers get numbers where those surely name the right GPUs, since some programs read the mask
// and know nothing else. Otherwise they get UUIDs. CUDA may or may not count a broken GPU.
VisibleGpus read_nvidia(const link::GpuList& all, const Environment& environment) {
  VisibleGpus vendor{Kind::cuda, all, in_bus_order(all.gpus)};
  bool by_uuid = std::any_of(vendor.gpus.begin(), vendor.gpus.end(), [](const VisibleGpu& one) {
    return one.gpu.is_instance() || one.gpu.lacks_instances || !one.gpu.defect.empty() ||
           one.number != one.gpu.index;
  });
  if (environment.contains(kCudaMask)) {
    const std::string& mask = environment.at(kCudaMask);
    const std::vector<std::string> parts = split(mask, ',');
    const auto numbers = std::count_if(parts.begin(), parts.end(), [](const std::string& part) {
      return config::is_digits(trim(part));
    });
    apply(vendor, kCudaMask, mask);
    count_off(vendor.gpus, "cuda");
    by_uuid |= numbers < std::ssize(vendor.gpus) || mask.find("GPU-") != std::string::npos;
    // CUDA's default order is fastest first. Switching to bus order would select other GPUs, unless
    // the mask lists them all.
    if (numbers > 0 && !is_one_model(all.gpus) && value_of(environment, kCudaOrder) != kBusOrder) {
      vendor.needs_bus_order = vendor.masked_by.empty();
      if (!vendor.needs_bus_order && !vendor.gpus.empty()) {
        vendor.doubt = {
            Problem::Code::gpu_doubt,
            "this host has GPUs of several models, and its CUDA_VISIBLE_DEVICES numbers them in "
            "an order that only CUDA knows",
            "set CUDA_DEVICE_ORDER=PCI_BUS_ID too, or list UUIDs"};
        for (VisibleGpu& one : vendor.gpus) {
          one.entry = trim(parts[one.number]);
          one.gpu = {.index = one.gpu.index, .name = "an NVIDIA GPU"};
          one.key = 0;
        }
        return vendor;
      }
    }
  } else {
    vendor.needs_bus_order = true;
    for (VisibleGpu& one : vendor.gpus) {
      one.number = one.gpu.index;
      one.name = one.gpu.is_instance() ? one.gpu.uuid : "cuda" + std::to_string(one.number);
    }
  }
  for (VisibleGpu& one : vendor.gpus) {
    if (by_uuid && has_cuda_uuid(one.gpu)) one.entry = one.gpu.uuid;
  }
  return vendor;
}

// The partitions of one card share its bus.
int first_on_bus(const std::vector<link::Gpu>& gpus, const link::Gpu& gpu) {
  return std::ranges::find(gpus, gpu.bus, &link::Gpu::bus)->index;
}

// ROCr's mask comes first, and HIP's counts within it.
VisibleGpus read_amd(const link::Inventory& inventory, const Environment& environment) {
  VisibleGpus vendor{Kind::rocm, inventory.amd};
  vendor.reads_cuda_mask = environment.contains(kCudaMask) && inventory.nvidia.gpus.empty();
  for (const link::Gpu& gpu : vendor.all.gpus) {
    vendor.gpus.push_back(
        {.gpu = gpu,
         .entry = std::to_string(gpu.index),
         .key = claim_key_of(Kind::rocm, gpu, gpu.index - first_on_bus(vendor.all.gpus, gpu))});
  }
  count_off(vendor.gpus, "rocm");
  const auto rocr = environment.find(kRocrMask);
  if (rocr != environment.end()) apply(vendor, kRocrMask, rocr->second);
  count_off(vendor.gpus, "rocm");
  for (const std::string_view variable : {kHipMask, kCudaMask, kOpenClMask}) {
    const auto found = environment.find(std::string(variable));
    if (found == environment.end() || (variable == kCudaMask && !vendor.reads_cuda_mask)) continue;
    // A scheduler writes the same numbers into several masks, which must then apply only once.
    if (rocr == environment.end() || rocr->second != found->second) {
      apply(vendor, found->first, found->second);
    }
    break;
  }
  count_off(vendor.gpus, "rocm");
  return vendor;
}

// A broken card keeps its names, but has no number in a mask: xpu-smi lists what Level Zero does.
Gpus split_into_tiles(const std::vector<link::Gpu>& cards, const Environment& environment) {
  const bool is_composite = value_of(environment, "ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE";
  const std::string bus_order = value_of(environment, "ZE_ENABLE_PCI_ID_DEVICE_ORDER");
  std::vector<link::Gpu> ordered = cards;
  if (!bus_order.empty() && bus_order != "0") {
    std::sort(ordered.begin(), ordered.end(), [](auto& a, auto& b) { return a.bus < b.bus; });
  }
  Gpus gpus;
  int working = 0;
  for (const link::Gpu& card : ordered) {
    const int parts = is_composite ? 1 : card.tiles;
    for (int tile = 0; tile < parts; ++tile) {
      link::Gpu gpu = card;
      gpu.index = static_cast<int>(gpus.size());
      gpu.tiles /= parts;
      gpu.memory_mib /= parts;
      gpus.push_back({.gpu = gpu,
                      .entry = gpu.defect.empty() ? std::to_string(working++) : "",
                      .key = claim_key_of(Kind::xpu, card, tile)});
    }
  }
  return gpus;
}

// Level Zero keeps its own order, skips what names nothing, and takes an empty mask for none.
// "1.0" is a tile of device 1, where devices have tiles; SYCL's selector counts within the result.
VisibleGpus read_intel(const link::GpuList& all, const Environment& environment) {
  VisibleGpus vendor{Kind::xpu, all, split_into_tiles(all.gpus, environment)};
  const std::string mask = value_of(environment, kZeMask);
  if (!mask.empty() && mask != "default") {
    const bool has_tiles = value_of(environment, "ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE";
    std::map<std::string, std::vector<std::string>> parts;
    for (const std::string& part : split(mask, ',')) {
      parts[std::string(trim(has_tiles ? split(part, '.')[0] : part))].emplace_back(trim(part));
    }
    for (VisibleGpu& one : vendor.gpus) one.entry = join(parts[one.entry], ",");
    if (std::erase_if(vendor.gpus, [](const VisibleGpu& one) { return one.entry.empty(); }) > 0) {
      vendor.masked_by = kZeMask;
    }
  }
  count_off(vendor.gpus, "xpu");
  const std::string selector = to_lower(value_of(environment, kSyclMask));
  if (!vendor.gpus.empty() && selector.find_first_of("0123456789") != std::string::npos) {
    const bool is_plain =
        selector.starts_with(kLevelZero) &&
        selector.find_first_not_of("0123456789,", kLevelZero.size()) == selector.npos;
    apply(vendor, kSyclMask, is_plain ? selector.substr(kLevelZero.size()) : "");
    if (!is_plain) vendor.masked_by += " (whose numbers Platoon follows only as level_zero:N,N...)";
    std::sort(vendor.gpus.begin(), vendor.gpus.end(),
              [](auto& a, auto& b) { return a.number < b.number; });
    count_off(vendor.gpus, "xpu");
  }
  return vendor;
}

}  // namespace

HostGpus read_masks(const link::Inventory& inventory, const Environment& environment) {
  return {read_nvidia(inventory.nvidia, environment), read_amd(inventory, environment),
          read_intel(inventory.intel, environment)};
}

bool has_cuda_uuid(const link::Gpu& gpu) {
  return gpu.uuid.starts_with("GPU-") || gpu.uuid.starts_with("MIG-");
}

std::vector<const VisibleGpu*> find_by_uuid(const Gpus& gpus, std::string_view text) {
  const std::string start = to_lower(text);
  std::vector<const VisibleGpu*> found;
  if (start.size() <= 4 || !(start.starts_with("gpu-") || start.starts_with("mig-"))) return found;
  for (const VisibleGpu& one : gpus) {
    const std::string parent = to_lower(one.gpu.parent_uuid);
    const bool is_first = found.empty() || found.back()->gpu.parent_uuid != one.gpu.parent_uuid;
    if (to_lower(one.gpu.uuid).starts_with(start) || (is_first && parent.starts_with(start)) ||
        start == join({"mig-" + parent, one.gpu.instance_ids}, "/")) {
      found.push_back(&one);
    }
  }
  return found;
}

Mask write_mask(const VisibleGpus& vendor, const std::vector<std::string>& entries,
                const Environment& environment) {
  Mask mask;
  std::vector<std::string> ordinals;
  for (const std::string& entry : entries) {
    if (std::count(mask.entries.begin(), mask.entries.end(), entry) > 0) continue;
    ordinals.push_back(std::to_string(mask.entries.size()));
    mask.entries.push_back(entry);
  }
  Environment& variables = mask.variables;
  if (vendor.kind == Kind::cuda) {
    variables[kCudaMask] = join(mask.entries, ",");
    if (vendor.needs_bus_order) variables[kCudaOrder] = kBusOrder;
  } else if (vendor.kind == Kind::rocm) {
    variables[kRocrMask] = join(mask.entries, ",");
    // Some frameworks insist on HIP's mask, and on its two other names agreeing with it.
    variables[kHipMask] = join(ordinals, ",");
    if (environment.contains(kOpenClMask)) variables[kOpenClMask] = variables[kHipMask];
    if (vendor.reads_cuda_mask) variables[kCudaMask] = variables[kHipMask];
  } else {
    std::sort(mask.entries.begin(), mask.entries.end(),
              [](auto& a, auto& b) { return std::stoi(a) < std::stoi(b); });
    variables[kZeMask] = join(mask.entries, ",");
    if (value_of(environment, kSyclMask).find_first_of("0123456789") != std::string::npos) {
      variables[kSyclMask] = std::string(kLevelZero) + join(ordinals, ",");
    }
  }
  return mask;
}

Environment empty_masks() { return {{kCudaMask, ""}, {kRocrMask, ""}, {kHipMask, ""}}; }

}  // namespace platoon::launcher
