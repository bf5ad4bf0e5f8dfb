#pragma once

// Parses the names of devices, as given by -D, PLATOON_DEVICES and [devices].

#include <optional>
#include <string_view>
#include <vector>

#include "config/device.hpp"
#include "config/words.hpp"

namespace platoon::config {

std::optional<Device> parse_device(std::string_view name);

// One host's devices, with ranges expanded. Throws Error.
std::vector<Device> parse_devices(const std::vector<Word>& words);

// cpu0, cpu1 and so on.
std::vector<Device> cpu_devices(int count);

}  // namespace platoon::config
