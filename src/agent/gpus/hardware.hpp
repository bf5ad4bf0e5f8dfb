#pragma once

// What the vendors' files share: access to sysfs, /proc and the vendors' tools, and helpers to
// parse what these give.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/gpus/inventory.hpp"
#include "agent/processes/tool_runner.hpp"

namespace platoon::agent {

// A GPU on the PCI bus, unless it is set aside for a virtual machine.
struct Card {
  enum Vendor { nvidia = 0x10de, amd = 0x1002, intel = 0x8086 };

  Vendor vendor;
  std::string bus;
  std::string folder;  // in sysfs, with a final slash
  std::string driver;  // empty: none
  bool is_integrated = false;

  // "an AMD GPU at 0000:3b:00.0 (driver: none)".
  std::string describe() const;
};

// Scans the PCI bus when it is made. Callbacks may keep a copy, while the ToolRunner lasts.
class Hardware {
 public:
  Hardware(ToolRunner& tools, GpuQuery query);

  // The file's trimmed text; empty if it cannot be read.
  std::string read(const std::string& path) const;
  // The numbers N for which `folder` has an entry named `prefix` and N, ascending.
  std::vector<int> numbered(const std::string& folder, const std::string& prefix) const;
  // Whether this user, in this control group, may open the device.
  bool may_use(const std::string& device) const;

  // In bus order.
  std::vector<Card> cards(Card::Vendor vendor) const;
  std::optional<Card> first_discrete(Card::Vendor vendor) const;

  // Looks up the process's user, and its program unless that is given.
  link::GpuUser identify(int pid, std::string program, std::int64_t memory_mib) const;

  std::optional<std::string> find_tool(const std::string& name) const;
  // As `ToolRunner::run` does.
  void run(const std::string& tool, const std::vector<std::vector<std::string>>& runs,
           std::function<void(const ToolAnswers&)> on_done) const;

 private:
  std::vector<std::string> entries(const std::string& folder) const;
  void scan_bus();

  ToolRunner* tools_;
  GpuQuery query_;
  std::vector<Card> cards_;
};

// "uid 1234" for a user who is not in /etc/passwd.
std::string user_name_of(std::int64_t uid, const std::string& root = "");

// The whole number that `text` starts with, as in "81920 MiB"; 0 for "[N/A]" and the like.
std::int64_t leading_number(std::string_view text);
// Reads hexadecimal, with or without 0x; 0 if `text` is no number.
int hex_number(std::string_view text);

std::vector<std::string> words_of(std::string_view text);

}  // namespace platoon::agent
