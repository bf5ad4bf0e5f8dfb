#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "config/error.hpp"
#include "config/planning/load.hpp"

namespace platoon::config {

using Strings = std::vector<std::string>;
using Has = doctest::Contains;

// A fixture: a launcher on head.lab.test, with an empty working folder and an empty home.
class Launch {
 public:
  Launch() {
    if (::mkdtemp(folder.data()) == nullptr) throw_errno(folder);
    std::filesystem::create_directory(folder + "/home");
    env["HOME"] = folder + "/home";
  }
  Launch(const Launch&) = delete;
  ~Launch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  void write(const std::string& path, const std::string& text) const {
    std::ofstream(folder + "/" + path, std::ios::binary) << text;
  }
  void rc(const std::string& text) const { write(".platoonrc", text); }
  void home_rc(const std::string& text) const { write("home/.platoonrc", text); }

  Invocation invocation(const Strings& arguments) {
    warnings.clear();
    const auto is_own_name = [this](const std::string& name) { return own_names.contains(name); };
    return load({arguments, env, folder, host_name, 4242, is_own_name, verb},
                [this](const std::string& warning) { warnings += warning + "\n"; });
  }

  Plan plan(Strings arguments = {}) {
    arguments.insert(arguments.begin(), "--dry-run");
    return invocation(arguments).plan;
  }

  // Such as "a=cuda0,cuda1 b:2 c": each host with its devices, else with its count.
  std::string hosts(const Strings& arguments = {}) {
    Strings parts;
    for (const Host& host : plan(arguments).hosts) parts.push_back(summary(host));
    return join(parts, " ");
  }

  static std::string summary(const Host& host) {
    const std::string name = host.is_local ? "here" : host.name;
    if (!host.devices.value) {
      return host.workers.value ? name + ":" + std::to_string(*host.workers.value) : name;
    }
    Strings devices;
    for (const Device& device : *host.devices.value) devices.push_back(device.name);
    return name + "=" + join(devices, ",");
  }

  // The message with which a dry run is refused.
  doctest::String error(const Strings& arguments = {}) {
    try {
      plan(arguments);
    } catch (const Error& refusal) {
      return refusal.what();
    }
    return "(accepted)";
  }

  doctest::String warned() const { return warnings.c_str(); }

  doctest::String warned_by(const Strings& arguments) {
    plan(arguments);
    return warned();
  }

  std::string folder = std::filesystem::temp_directory_path() / "platoon-config-XXXXXX";
  std::string host_name = "head.lab.test";
  Verb verb = Verb::run;
  Environment env;
  std::set<std::string> own_names;
  std::string warnings;
};

}  // namespace platoon::config
