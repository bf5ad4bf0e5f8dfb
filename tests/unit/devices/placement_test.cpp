#include "launcher/hosts/devices/placement.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include <doctest/doctest.h>

#include "base/text.hpp"
#include "config/device_list.hpp"
#include "launcher/hosts/devices/accelerator_type.hpp"

namespace platoon::launcher {
namespace {

using Strings = std::vector<std::string>;
using Has = doctest::Contains;

TEST_CASE("a type matches whole words, and its size the memory") {
  struct Case {
    const char* name;
    int memory_mib;
    const char* types;
    const char* other_types;
  };
  const Case cases[] = {
      {"NVIDIA A10", 23028, "A10 a10 NVIDIA-A10 A10-24G", "A10G A100 A1 10"},
      {"NVIDIA A10G", 22731, "A10G A10G-24GB", "A10 A100 10G"},
      {"NVIDIA L4", 23034, "L4", "L40 L40S"},
      {"NVIDIA L40S", 46068, "L40S L40S-48G", "L4 L40"},
      {"Tesla T4", 15109, "T4 T4-16G", "T400 P4"},
      {"Tesla V100S-PCIE-32GB", 32768, "V100S", "V100"},
      {"A100-SXM4-40GB", 40536, "A100 A100-40G A100-SXM4-40GB", "A100-80G A100-PCIE"},
      {"NVIDIA A100 80GB PCIe", 81920, "A100 A100-80G A100-PCIe", "A100-40G A10"},
      {"NVIDIA A100-SXM4-80GB", 0, "A100-80G", "A100-40G"},
      {"NVIDIA A100-SXM4-80GB MIG 1g.10gb", 9728, "A100 MIG 1g.10gb", "A100-80G 2g.10gb 1g.20gb"},
      {"NVIDIA A100-SXM4-80GB MIG 1g.10gb", 0, "1g.10gb", "A100-80G"},
      {"NVIDIA H100 NVL", 95830, "H100 H100-94G", "H100-80G H200"},
      {"NVIDIA H200", 143771, "H200 H200-141G", "H20 GH200"},
      {"NVIDIA GB200", 189471, "GB200", "B200"},
      {"NVIDIA GeForce RTX 4090", 24564, "RTX-4090 GeForce-RTX-4090 NVIDIA-RTX-4090", "G RTX-409"},
      {"NVIDIA RTX PRO 6000 Blackwell Server Edition", 97887, "RTX-PRO-6000", "RTX-6000"},
      {"AMD Instinct MI250X/MI250", 65520, "AMD-Instinct-MI250X-MI250 MI250 MI250X", "MI25"},
      {"AMD Instinct MI308X OAM", 196592, "AMD-Instinct-MI308X AMD-MI308X", "MI300X MI308X-HF"},
      {"Intel(R) Data Center GPU Max 1550", 65536, "Intel-GPU-Max-1550", "Intel-GPU-Max-1100"},
  };
  for (const Case& one : cases) {
    const link::Gpu gpu{.name = one.name, .memory_mib = one.memory_mib};
    for (const std::string& type : split(one.types, ' ')) {
      CHECK_MESSAGE(is_of_type(gpu, type), gpu.name, " is a ", type);
    }
    for (const std::string& type : split(one.other_types, ' ')) {
      CHECK_MESSAGE(!is_of_type(gpu, type), gpu.name, " is no ", type);
    }
  }
}

// A fixture: a host to which a test adds GPUs.
struct Host {
  link::Gpu& add(link::GpuList& list, const std::string& name = "Tesla T4") {
    const int index = static_cast<int>(list.gpus.size());
    const std::string digit = std::to_string(index);
    list.has_card = true;
    list.gpus.push_back({index, "GPU-abcd" + digit, name, 15360, "0000:1" + digit + ":00.0"});
    return list.gpus.back();
  }

  Placement place(const Strings& names = {}) const {
    config::Host host;
    std::vector<config::Word> words;
    for (const std::string& name : names) words.push_back({name});
    if (!names.empty()) host.devices.value = config::parse_devices(words);
    return place_workers(host, plan, {inventory, env, "h1", cores});
  }

  // Such as "cuda0=1 cuda1=1": each worker's device, and its value of `variable`.
  std::string each(const std::string& variable, const Strings& names = {}) const {
    Strings parts;
    for (const Placement::Worker& worker : place(names).workers) {
      parts.push_back(worker.device + "=" + value_of(worker.variables, variable));
    }
    return join(parts, " ");
  }

  link::Inventory inventory;
  config::Plan plan;
  Environment env;
  CoreCount cores{64, 64, 64};
};

TEST_CASE_FIXTURE(Host, "the start of a UUID must name one GPU") {
  for (int i = 0; i < 3; ++i) add(inventory.nvidia);
  CHECK_THROWS_WITH_AS(place({"GPU-abcd"}), Has("the start of several UUIDs"), ProblemError);
  CHECK(each("CUDA_VISIBLE_DEVICES", {"gpu-ABCD2"}) == "gpu-ABCD2=GPU-abcd2");
  for (const char* mask : {"2,GPU-abcd,0", "2,-1,0", "2,,0", "2,2,0", "2,99999999999999999999"}) {
    env["CUDA_VISIBLE_DEVICES"] = mask;
    const Placement placement = place();
    REQUIRE(placement.workers.size() == 1);
    CHECK(placement.workers[0].gpu_key == "GPU-abcd2");
  }
}

TEST_CASE_FIXTURE(Host, "a mask that lists every GPU of a mixed host gets nvidia-smi's order") {
  add(inventory.nvidia);
  add(inventory.nvidia, "NVIDIA L4");
  env["CUDA_VISIBLE_DEVICES"] = "0,1";
  plan.accelerator.value = "L4";
  CHECK(each("CUDA_VISIBLE_DEVICES") == "cuda1=1");
  CHECK(each("CUDA_DEVICE_ORDER") == "cuda1=PCI_BUS_ID");
}

TEST_CASE_FIXTURE(Host, "hiding one vendor's GPUs does not move a job to another's") {
  add(inventory.nvidia);
  add(inventory.amd);
  env["CUDA_VISIBLE_DEVICES"] = "";
  CHECK_THROWS_WITH_AS(place(), Has("within its CUDA_VISIBLE_DEVICES:\nrocm0"), ProblemError);
  CHECK(each("HIP_VISIBLE_DEVICES", {"rocm0"}) == "rocm0=0");
  CHECK(each("CUDA_VISIBLE_DEVICES", {"rocm0"}) == "rocm0=");
}

TEST_CASE_FIXTURE(Host, "Intel's masks, in both hierarchies") {
  for (int i = 0; i < 2; ++i) add(inventory.intel).tiles = 2;
  const auto masks = [this](const Strings& names = {}) { return each("ZE_AFFINITY_MASK", names); };
  env["ZE_AFFINITY_MASK"] = "3,9,0.1,1";
  CHECK(masks() == "xpu0=1,3 xpu1=1,3");
  env["ZE_AFFINITY_MASK"] = "";
  CHECK(masks({"xpu3"}) == "xpu3=3");

  env = {{"ZE_AFFINITY_MASK", "1,2,3"}, {"ONEAPI_DEVICE_SELECTOR", "level_zero:2,1"}};
  CHECK(masks() == "xpu0=2,3 xpu1=2,3");
  CHECK(each("ONEAPI_DEVICE_SELECTOR", {"xpu1"}) == "xpu1=level_zero:0");
  env["ONEAPI_DEVICE_SELECTOR"] = "level_zero:gpu";
  CHECK(each("ONEAPI_DEVICE_SELECTOR", {"xpu2"}) == "xpu2=");
  env["ONEAPI_DEVICE_SELECTOR"] = "*:0.*";
  CHECK_THROWS_WITH_AS(place(), Has("only as level_zero:N"), ProblemError);

  env = {{"ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE"}};
  CHECK(masks() == "xpu0=0,1 xpu1=0,1");
  env["ZE_AFFINITY_MASK"] = "1.0,0.1,1.1";
  CHECK(masks({"xpu1"}) == "xpu1=1.0,1.1");
  CHECK(place({"xpu1", "xpu0"}).workers[0].device_index == 1);
}

TEST_CASE_FIXTURE(Host, "binding never costs a worker more than half of its cores") {
  const auto add_near = [this](int first, int count) {
    std::vector<int>& cpus = add(inventory.nvidia).near_cpus;
    cpus.resize(count);
    std::iota(cpus.begin(), cpus.end(), first);
  };
  for (int i = 0; i < 3; ++i) add_near(0, 32);
  add_near(32, 32);
  add_near(32, 8);
  add_near(0, 64);
  add_near(0, 0);
  const char* threads = "OMP_NUM_THREADS";
  CHECK(each(threads, {"cuda[0-3]"}) == "cuda0=10 cuda1=10 cuda2=10 cuda3=16");
  CHECK(each(threads, {"cuda3", "cpu0"}) == "cuda3=32 cpu0=");
  CHECK(place({"cuda3"}).workers[0].cpus == inventory.nvidia.gpus[3].near_cpus);
  for (const char* name : {"cuda4", "cuda5", "cuda6"}) CHECK(place({name}).workers[0].cpus.empty());
  CHECK(place({"cuda4", "cpu[0-2]"}).workers[0].cpus.size() == 8);
  cores = {.logical = 64, .physical = 32, .usable = 32};
  CHECK(each(threads, {"cuda[0-3]"}) == "cuda0=5 cuda1=5 cuda2=5 cuda3=8");
  cores.usable = 8;
  CHECK(each(threads, {"cuda[0-3]"}) == "cuda0=2 cuda1=2 cuda2=2 cuda3=2");
  plan.bind.value = "none";
  CHECK(place({"cuda3"}).workers[0].cpus.empty());
}

TEST_CASE_FIXTURE(Host, "under any mask and list, a worker's ordinal leads to the GPU it named") {
  for (int i = 0; i < 8; ++i) add(inventory.nvidia);
  std::mt19937 random(4);
  for (int round = 0; round < 300; ++round) {
    Strings allowed = split("0,1,2,3,4,5,6,7", ',');
    std::shuffle(allowed.begin(), allowed.end(), random);
    allowed.resize(1 + random() % 8);
    env["CUDA_VISIBLE_DEVICES"] =
        random() % 2 == 0 ? join(allowed, ",") : "GPU-abcd" + join(allowed, ",GPU-abcd");
    plan.isolate_devices.value = random() % 4 == 0;
    Strings names;
    Strings meant;
    for (std::size_t count = 1 + random() % 5; count > 0; --count) {
      const std::size_t number = random() % allowed.size();
      meant.push_back(allowed[number]);
      names.push_back(random() % 8 == 0 ? "GPU-abcd" + meant.back()
                                        : "cuda" + std::to_string(number));
    }
    const Placement placement = place(names);
    for (std::size_t rank = 0; rank < names.size(); ++rank) {
      const Placement::Worker& worker = placement.workers.at(rank);
      const Strings mask = split(worker.variables.at("CUDA_VISIBLE_DEVICES"), ',');
      CHECK(mask.at(worker.device_index).ends_with(meant[rank]));
      const std::size_t distinct = std::set(meant.begin(), meant.end()).size();
      CHECK(mask.size() == (plan.isolate_devices.value ? 1 : distinct));
      CHECK((plan.isolate_devices.value || worker.variables == placement.workers[0].variables));
    }
  }
}

}  // namespace
}  // namespace platoon::launcher
