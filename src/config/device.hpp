#pragma once

// The device that one worker is to use.

#include <string>
#include <tuple>

namespace platoon::config {

// A device as the user named it. Whether the host has it is found at launch.
struct Device {
  enum class Kind { cpu, cuda, rocm, xpu, opencl };

  std::string name;  // the user's spelling, in lower case; a UUID as given
  Kind kind = Kind::cpu;
  int index = 0;         // the number in the name; 0 where there is none
  bool is_uuid = false;  // `name` is GPU-<uuid> or MIG-<uuid>, and `index` means nothing

  static auto fields(auto& self) {
    return std::tie(self.name, self.kind, self.index, self.is_uuid);
  }
};

}  // namespace platoon::config
