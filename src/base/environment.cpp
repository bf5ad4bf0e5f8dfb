#include "base/environment.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <string_view>

#include "base/fd.hpp"

namespace platoon {

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return environment;
}

std::string value_of(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string() : found->second;
}

std::string expand_home(const std::string& path, const Environment& environment) {
  if (path != "~" && !path.starts_with("~/")) return path;
  return value_of(environment, "HOME") + path.substr(1);
}

std::string this_host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

std::string this_machine() {
  utsname names{};
  ::uname(&names);
  return names.machine;
}

std::string random_id(std::size_t digits) {
  std::string id(digits, '\0');
  if (::getentropy(id.data(), id.size()) != 0) throw_errno("cannot get random bytes");
  for (char& c : id) c = "0123456789abcdef"[c & 15];
  return id;
}

}  // namespace platoon
