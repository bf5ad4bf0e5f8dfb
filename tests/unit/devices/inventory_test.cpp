// The agent's reading of tools and sysfs, on odd and damaged input. The system tests have the rest.

#include "agent/gpus/inventory.hpp"

#include <filesystem>
#include <fstream>
#include <random>

#include <doctest/doctest.h>

#include "base/text.hpp"

namespace platoon::agent {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Has = doctest::Contains;

// A fixture: a file tree whose tools print the file that is named after their first argument.
class Tree {
 public:
  Tree() {
    if (::mkdtemp(root.data()) == nullptr) throw_errno(root);
  }
  Tree(const Tree&) = delete;
  ~Tree() {
    std::error_code ignored;
    fs::remove_all(root, ignored);
  }

  void write(const std::string& path, const std::string& text) const {
    fs::create_directories(fs::path(root + path).parent_path());
    std::ofstream(root + path, std::ios::binary) << text;
  }

  void tool(const std::string& name, const std::string& script) const {
    write("/usr/bin/" + name, script);
    fs::permissions(root + "/usr/bin/" + name, fs::perms::owner_all);
  }

  void printing_tool(const std::string& name, int code = 0) const {
    tool(name, "#!/bin/sh\n/bin/cat \"$ROOT/${1%%=*}\"\nexit " + std::to_string(code));
  }

  void card(const std::string& bus, const std::string& vendor) const {
    write("/sys/bus/pci/devices/" + bus + "/class", "0x030000\n");
    write("/sys/bus/pci/devices/" + bus + "/vendor", vendor + "\n");
  }

  link::Inventory list(Clock::duration timeout = 120s) {
    EventLoop loop;
    Children children(loop);
    ToolRunner tools(loop, children);
    link::Inventory inventory;
    int answers = 0;
    Timer soon(loop);
    soon.start({}, [&] {
      list_gpus(tools, {{{"PATH", "/none"}, {"ROOT", root}}, timeout, root},
                [&](link::Inventory listed) {
                  inventory = std::move(listed);
                  ++answers;
                  // A tool that was given up must not bring a second answer when it ends.
                  children.when_none_left([&] { loop.stop(); });
                  if (!children.any()) loop.stop();
                });
    });
    loop.run();
    CHECK(answers == 1);
    return inventory;
  }

  std::string root = fs::temp_directory_path() / "platoon-gpus-XXXXXX";
};

TEST_CASE_FIXTURE(Tree, "nvidia-smi's odd values and warnings") {
  printing_tool("nvidia-smi", 14);
  write("/--query-gpu",
        "0, GPU-aa, 00000000:3B:00.0, [N/A], [Not Supported], [N/A], Odd, Inc. X1\n"
        "1, GPU-bb, 00010000:01:00.0, 15360, 900, Disabled, Tesla T4\r\n"
        "WARNING: infoROM is corrupted at gpu 0000:3B:00.0\n");
  write("/--query-compute-apps",
        "GPU-bb, 77, 800, /opt/a,b/python3 --config=x/y\nGPU-bb, 78, [N/A], [Not Found]\n"
        "GPU-bb, 79, 5, ray::Actor\n");
  write("/proc/77/status", "Name:\tpython3\nUid:\t1000\t0\t0\t0\n");
  write("/proc/78/status", "Uid:\t1000\t0\t0\t0\n");
  write("/proc/79/status", "Uid:\t54321\t0\t0\t0\n");
  write("/etc/passwd", "bob:x:10000:1000::/:/bin/sh\nada:x:1000:100::/:/bin/sh\n");
  const link::GpuList nvidia = list().nvidia;
  REQUIRE(nvidia.gpus.size() == 2);
  CHECK(nvidia.gpus[0].name == "Odd, Inc. X1");
  CHECK(nvidia.gpus[0].memory_mib == 0);
  CHECK(nvidia.gpus[0].bus == "0000:3b:00.0");
  CHECK(nvidia.gpus[0].users.empty());
  CHECK(nvidia.gpus[1].name == "Tesla T4");
  CHECK(nvidia.gpus[1].bus == "10000:01:00.0");
  std::vector<std::string> users;
  for (const link::GpuUser& user : nvidia.gpus[1].users) {
    users.push_back(join({user.user, user.program, std::to_string(user.memory_mib)}, "|"));
  }
  CHECK(join(users, " ") == "ada|python3|800 ||0 uid 54321|ray::Actor|5");
}

TEST_CASE_FIXTURE(Tree, "a GPU that nvidia-smi omits is lost only if this user may open it") {
  tool("nvidia-smi", "#!/bin/sh\necho '0, GPU-aa, 00000000:10:00.0, 1, 1, [N/A], T4'");
  for (const std::string minor : {"0", "1", "2"}) {
    const std::string bus = "0000:1" + minor + ":00.0";
    card(bus, "0x10de");
    write("/proc/driver/nvidia/gpus/" + bus + "/information", "Device Minor: \t " + minor + "\n");
    if (minor != "1") write("/dev/nvidia" + minor, "");
  }
  CHECK(join(list().nvidia.lost, " ") == "0000:12:00.0");
}

TEST_CASE_FIXTURE(Tree, "a tool that hangs, crashes, cannot run or says nothing is a fault") {
  const auto fault = [this](const std::string& script, Clock::duration timeout = 120s) {
    tool("nvidia-smi", script);
    return doctest::String(list(timeout).nvidia.fault.value().what.c_str());
  };
  CHECK(fault("#!/bin/sh\nexec /bin/sleep infinity", 20ms) == Has("did not answer within 1 s"));
  CHECK(fault("#!/bin/sh\nkill -KILL $$") == Has("was killed by SIGKILL"));
  CHECK(fault("#!/no/such/shell") == Has("cannot run"));
  CHECK(fault("#!/bin/sh") == Has("printed no GPU"));
  CHECK(fault("#!/bin/sh\necho 'Unable to determine the device handle for GPU1' >&2") ==
        Has("for GPU1"));
}

TEST_CASE_FIXTURE(Tree, "only a GPU that nvidia-smi calls lost or cannot reach is broken") {
  printing_tool("nvidia-smi", 15);
  write("/--query-gpu",
        "[wrapper]: starting up\n"
        "Unable to determine the device handle for GPU 0000:0B:00.0: GPU is lost.  Reboot\n"
        "1, GPU-bb, 00000000:0C:00.0, [Insufficient Permissions], [Unknown Error], [N/A], GRID "
        "T4-4Q\n"
        "Unable to determine the device handle for GPU3: Unknown Error\n"
        "2, GPU-cc, 00000000:0D:00.0, [GPU is lost], [GPU is lost], [N/A], [Unknown Error]\n");
  write("/--query-compute-apps", "GPU-bb, [N/A], [N/A], [N/A]\n");
  const std::vector<link::Gpu> gpus = list().nvidia.gpus;
  REQUIRE(gpus.size() == 4);
  for (int index = 0; const link::Gpu& gpu : gpus) {
    CHECK(gpu.defect.empty() == (index == 1));
    CHECK(gpu.index == index++);
  }
  CHECK(gpus[0].bus == "0000:0b:00.0");
  CHECK(gpus[1].users.empty());
}

TEST_CASE_FIXTURE(Tree, "a Jetson needs no nvidia-smi") {
  write("/dev/nvhost-ctrl-gpu", "");
  write("/proc/device-tree/model", std::string("Jetson-AGX") + '\0');
  CHECK(list().nvidia.gpus.at(0).name == "Jetson-AGX");
}

TEST_CASE("a tool runner that is destroyed releases its callbacks and never calls them") {
  EventLoop loop;
  Children children(loop);
  const auto calls = std::make_shared<int>(0);
  ToolRunner(loop, children).run({"/bin/true", {{}}, {}, 120s}, [calls](const auto&) { ++*calls; });
  CHECK(calls.use_count() == 1);
  children.when_none_left([&] { loop.stop(); });
  loop.run();
  CHECK(*calls == 0);
}

TEST_CASE_FIXTURE(Tree, "the partitions of an AMD card share its bus, and libdrm names a Radeon") {
  card("0000:03:00.0", "0x1002");
  write("/sys/bus/pci/devices/0000:03:00.0/revision", "0xc8\n");
  write("/usr/share/libdrm/amdgpu.ids",
        "# device_id,\trevision_id,\tproduct_name\n1.0.0\n744C,\t00,\tAMD Radeon Pro W7900\n"
        "744C,\tC8,\tAMD Radeon RX 7900 XTX\n");
  for (const char* device : {"/dev/kfd", "/dev/dri/renderD128"}) write(device, "");
  const std::string nodes = "/sys/class/kfd/kfd/topology/nodes/";
  const std::string common = "simd_count 192\ndevice_id 29772\ndrm_render_minor 128\n";
  write(nodes + "1/gpu_id", "1");  // denied by the control group
  write(nodes + "2/properties", common + "location_id 768\nunique_id 18446744073709551615\n");
  write(nodes + "2/gpu_id", "7\n");
  write(nodes + "3/properties", common + "location_id 769\nunique_id 0\n");
  write("/sys/class/kfd/kfd/proc/50/vram_7", "2097152\n");
  const link::GpuList amd = list().amd;
  REQUIRE(amd.gpus.size() == 2);
  CHECK(amd.gpus[0].name == "AMD Radeon RX 7900 XTX");
  CHECK(amd.gpus[0].uuid == "GPU-ffffffffffffffff");
  CHECK(amd.gpus[0].users.empty());
  CHECK(amd.gpus[1].index == 1);
  CHECK(amd.gpus[1].uuid.empty());
  CHECK(amd.gpus[1].bus == "0000:03:00.0");
}

TEST_CASE_FIXTURE(Tree, "damaged output gives GPUs or a fault, never neither") {
  card("0000:4d:00.0", "0x8086");
  write("/sys/bus/pci/devices/0000:4d:00.0/drm/renderD128/dev", "");
  write("/dev/dri/renderD128", "");
  for (const char* name : {"nvidia-smi", "xpu-smi"}) printing_tool(name);
  const std::map<std::string, std::string> outputs{
      {"/--query-gpu", "0, GPU-aa, 00000000:3B:00.0, 40960, 3, Enabled, NVIDIA A100\n"},
      {"/--query-compute-apps", "GPU-aa, 7, 80, python\n"},
      {"/-L", "GPU 0: NVIDIA A100 (UUID: GPU-aa)\n  MIG 1g.5gb  Device  0: (UUID: MIG-bb)\n"},
      {"/-q",
       "<gpu id=\"0\"><mig_device><index>0</index><gpu_instance_id>9</gpu_instance_id>"
       "<fb_memory_usage><total>4864 MiB</total></fb_memory_usage></mig_device><uuid>GPU-aa</uuid>"
       "<process_info><gpu_instance_id>9</gpu_instance_id><pid>7</pid></process_info></gpu>"},
      {"/discovery",
       "Device ID,Device Name\n0,\"Arc, A770\",\"0\",\"0000:4d:00.0\",\"16.00 MiB\"\n"},
      {"/ps", "PID Command DeviceID SHR MEM\n7 my job 0 0 999999\n"}};
  for (const auto& [path, text] : outputs) write(path, text);
  const link::Inventory whole = list();
  CHECK(whole.nvidia.gpus.at(0).memory_mib == 4864);
  CHECK(whole.nvidia.gpus.at(0).users.at(0).pid == 7);
  CHECK(whole.intel.gpus.at(0).name == "Arc, A770");
  CHECK(whole.intel.gpus.at(0).users.at(0).program == "my job");
  write("/-q",
        "<gpu><mig_device><index>0</index><fb_memory_usage><used>3000 MiB</used>"
        "</fb_memory_usage></mig_device><uuid>GPU-aa</uuid></gpu>");
  CHECK(list().nvidia.gpus.at(0).users.at(0).memory_mib == 3000);

  std::mt19937 random(4);
  constexpr std::string_view kNoise = ",\"<>/ \n:[0";
  for (int round = 0; round < 60; ++round) {
    for (auto [path, text] : outputs) {
      if (random() % 2 == 0) {
        text.replace(random() % text.size(), random() % 20, 1, kNoise[random() % kNoise.size()]);
      }
      write(path, text);
    }
    const link::Inventory inventory = list();
    CHECK(inventory.nvidia.gpus.empty() == inventory.nvidia.fault.has_value());
    CHECK(inventory.intel.gpus.empty() == inventory.intel.fault.has_value());
  }
}

}  // namespace
}  // namespace platoon::agent
