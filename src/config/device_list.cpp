#include "config/device_list.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/limits.hpp"
#include "config/messages.hpp"
#include "config/ranges.hpp"

namespace platoon::config {
namespace {

struct DevicePrefix {
  std::string_view prefix;
  Device::Kind kind;
  bool needs_number;
};

constexpr DevicePrefix kDevicePrefixes[] = {
    {"cuda:", Device::Kind::cuda, true}, {"cuda", Device::Kind::cuda, false},
    {"gpu", Device::Kind::cuda, false},  {"rocm", Device::Kind::rocm, true},
    {"xpu", Device::Kind::xpu, true},    {"cpu", Device::Kind::cpu, false},
};

std::optional<int> parse_index(std::string_view text) {
  return is_digits(text) ? parse_number<int>(text) : std::nullopt;
}

// CUDA accepts a prefix of a UUID. The minimum length keeps "gpu-1" from passing as one.
bool is_uuid(std::string_view lower) {
  constexpr std::size_t kPrefix = 4;
  constexpr std::size_t kLeastDigits = 4;
  return (lower.starts_with("gpu-") || lower.starts_with("mig-")) &&
         lower.size() >= kPrefix + kLeastDigits &&
         lower.find_first_not_of("0123456789abcdef-", kPrefix) == std::string_view::npos;
}

std::optional<Device> parse_opencl(const std::string& lower) {
  constexpr std::string_view kPrefix = "opencl";
  if (!lower.starts_with(kPrefix)) return std::nullopt;
  const std::vector<std::string> numbers = split(lower.substr(kPrefix.size()), ':');
  if (numbers.size() != 2 || !parse_index(numbers[0])) return std::nullopt;
  const std::optional<int> index = parse_index(numbers[1]);
  if (!index) return std::nullopt;
  return Device{lower, Device::Kind::opencl, *index};
}

[[noreturn]] void reject_device(const Word& word) {
  if (is_digits(word.text)) {
    reject(word, fmt::format("is not a device; for that GPU write cuda{}", word.text));
  }
  reject(word, fmt::format("is not a device; write one like cuda0, cuda[0-3], GPU-<uuid>, rocm0, "
                           "xpu0, opencl0:0 or cpu0{}{}",
                           word.flag.empty() ? "" : " (an experiment goes before the options)",
                           non_ascii_note(word.text)));
}

}  // namespace

std::optional<Device> parse_device(std::string_view name) {
  const std::string lower = to_lower(name);
  if (is_uuid(lower)) return Device{std::string(name), Device::Kind::cuda, 0, true};
  for (const DevicePrefix& form : kDevicePrefixes) {
    if (!lower.starts_with(form.prefix)) continue;
    const std::string_view number = name.substr(form.prefix.size());
    if (number.empty() && !form.needs_number) return Device{lower, form.kind};
    if (const auto index = parse_index(number)) return Device{lower, form.kind, *index};
  }
  return parse_opencl(lower);
}

std::vector<Device> parse_devices(const std::vector<Word>& words) {
  Allowance allowance(kMaxWorkersPerHost, "workers on a host");
  std::vector<Device> devices;
  for (const Word& word : words) {
    check_is_one_entry(word);
    for (const std::string& name : expand_ranges(word.text, word, allowance)) {
      std::optional<Device> device = parse_device(name);
      if (!device) reject_device(word);
      devices.push_back(std::move(*device));
    }
  }
  return devices;
}

std::vector<Device> cpu_devices(int count) {
  std::vector<Device> devices;
  devices.reserve(count);
  for (int i = 0; i < count; ++i)
    devices.push_back({fmt::format("cpu{}", i), Device::Kind::cpu, i});
  return devices;
}

}  // namespace platoon::config
