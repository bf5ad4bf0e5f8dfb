#include "agent/gpus/hardware.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "base/text.hpp"

namespace platoon::agent {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPciFolder = "/sys/bus/pci/devices/";
constexpr int kDisplayClass = 0x03;
constexpr int kAcceleratorClass = 0x12;  // of the Instinct MI300 and later
constexpr int kAmdProcessors = 0x1022;

}  // namespace

std::string Card::describe() const {
  const std::string maker = vendor == nvidia ? "NVIDIA" : vendor == amd ? "AMD" : "Intel";
  return "an " + maker + " GPU at " + bus + " (driver: " + (driver.empty() ? "none" : driver) + ")";
}

Hardware::Hardware(ToolRunner& tools, GpuQuery query) : tools_(&tools), query_(std::move(query)) {
  query_.environment.erase("ZE_AFFINITY_MASK");  // xpu-smi would hide the GPUs outside it
  scan_bus();
}

std::string Hardware::read(const std::string& path) const {
  return std::string(trim(read_file_or_empty(query_.root + path, std::size_t{1} << 20)));
}

std::vector<std::string> Hardware::entries(const std::string& folder) const {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(query_.root + folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

std::vector<int> Hardware::numbered(const std::string& folder, const std::string& prefix) const {
  std::vector<int> numbers;
  for (const std::string& name : entries(folder)) {
    if (!name.starts_with(prefix)) continue;
    if (const auto number = parse_number<int>(name.substr(prefix.size()))) {
      numbers.push_back(*number);
    }
  }
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

bool Hardware::may_use(const std::string& device) const {
  return ::access((query_.root + device).c_str(), R_OK | W_OK) == 0;
}

void Hardware::scan_bus() {
  std::vector<std::string> buses = entries(kPciFolder);
  std::sort(buses.begin(), buses.end());
  for (const std::string& bus : buses) {
    const std::string folder = kPciFolder + bus + "/";
    const int kind = hex_number(read(folder + "class")) >> 16;
    if (kind != kDisplayClass && kind != kAcceleratorClass) continue;
    const int vendor = hex_number(read(folder + "vendor"));
    const bool may_be_gpu =
        kind == kDisplayClass && (vendor == Card::nvidia || vendor == Card::intel);
    if (!may_be_gpu && vendor != Card::amd) continue;

    std::error_code unbound;
    Card card{static_cast<Card::Vendor>(vendor), bus, folder,
              fs::read_symlink(query_.root + folder + "driver", unbound).filename()};
    if (card.driver.find("vfio") != std::string::npos || card.driver == "pci-stub") continue;
    // Intel's integrated GPU has a fixed address. AMD's shares its slot with the CPU's security
    // unit.
    const std::string third_function = kPciFolder + bus.substr(0, bus.size() - 1) + "2/vendor";
    card.is_integrated = vendor == Card::intel ? bus.starts_with("0000:00:02.")
                                               : hex_number(read(third_function)) == kAmdProcessors;
    cards_.push_back(std::move(card));
  }
}

std::vector<Card> Hardware::cards(Card::Vendor vendor) const {
  std::vector<Card> found = cards_;
  std::erase_if(found, [vendor](const Card& card) { return card.vendor != vendor; });
  return found;
}

std::optional<Card> Hardware::first_discrete(Card::Vendor vendor) const {
  for (const Card& card : cards(vendor)) {
    if (!card.is_integrated) return card;
  }
  return std::nullopt;
}

link::GpuUser Hardware::identify(int pid, std::string program, std::int64_t memory_mib) const {
  const std::string folder = "/proc/" + std::to_string(pid);
  link::GpuUser user{pid, "", program.empty() ? read(folder + "/comm") : std::move(program),
                     memory_mib};
  for (const std::string& line : nonblank_lines(read(folder + "/status"))) {
    if (line.starts_with("Uid:"))
      user.user = user_name_of(leading_number(line.substr(4)), query_.root);
  }
  // The fields that follow the program's name have no spaces. The start is in ticks since the boot.
  constexpr std::size_t kStartField = 19;
  const std::string stat = read(folder + "/stat");
  const std::vector<std::string> fields = words_of(stat.substr(stat.rfind(')') + 1));
  if (fields.size() > kStartField) {
    const std::int64_t age_s = leading_number(read("/proc/uptime")) -
                               leading_number(fields[kStartField]) / ::sysconf(_SC_CLK_TCK);
    user.started_ms = link::unix_milliseconds() - 1000 * age_s;
  }
  return user;
}

// A static program cannot ask LDAP or the like.
std::string user_name_of(std::int64_t uid, const std::string& root) {
  const std::string number = std::to_string(uid);
  for (const std::string& line :
       nonblank_lines(read_file_or_empty(root + "/etc/passwd", std::size_t{1} << 20))) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() > 2 && fields[2] == number) return fields[0];
  }
  return "uid " + number;
}

std::optional<std::string> Hardware::find_tool(const std::string& name) const {
  // WSL, JetPack and Kubernetes keep nvidia-smi in the last three, which a PATH often lacks.
  std::string places = query_.search_path.value_or(value_of(query_.environment, "PATH"));
  for (const char* folder :
       {"/usr/bin", "/usr/lib/wsl/lib", "/usr/sbin", "/usr/local/nvidia/bin"}) {
    places += ":" + query_.root + folder;
  }
  return find_program(name, places, "/");
}

void Hardware::run(const std::string& tool, const std::vector<std::vector<std::string>>& runs,
                   std::function<void(const ToolAnswers&)> on_done) const {
  tools_->run({tool, runs, query_.environment, query_.timeout}, std::move(on_done));
}

std::int64_t leading_number(std::string_view text) {
  text = trim(text);
  return parse_number<std::int64_t>(text.substr(0, text.find_first_not_of("0123456789")))
      .value_or(0);
}

int hex_number(std::string_view text) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, 16);
  return number;
}

std::vector<std::string> words_of(std::string_view text) {
  std::string lines(text);
  std::ranges::replace_if(
      lines, [](char c) { return c == ' ' || c == '\t'; }, '\n');
  return nonblank_lines(lines);
}

}  // namespace platoon::agent
