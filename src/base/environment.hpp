#pragma once

// A process's environment variables, its host's name, and random ids.

#include <map>
#include <string>

namespace platoon {

using Environment = std::map<std::string, std::string>;

Environment current_environment();

// Empty where `name` is unset.
std::string value_of(const Environment& environment, const std::string& name);

// Replaces a leading "~" by HOME.
std::string expand_home(const std::string& path, const Environment& environment);

std::string this_host_name();
// The processor, as `uname -m` names it.
std::string this_machine();
// The one that this program was built for. It differs under an emulator or `setarch`.
inline constexpr const char* kBuiltMachine = PLATOON_MACHINE;

// Hexadecimal digits from the kernel's random source.
std::string random_id(std::size_t digits);

}  // namespace platoon
