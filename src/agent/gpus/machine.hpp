#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/gpus/inventory.hpp"
#include "agent/processes/tool_runs.hpp"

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

// What a host shows of its GPUs: the kernel's files and the vendors' tools. A copy serves as well.
class Machine {
 public:
  using Arguments = std::vector<std::string>;

  Machine(EventLoop& loop, Children& children, GpuQuery query);

  // Trimmed; empty if it cannot be read.
  std::string read(const std::string& path) const;
  // The numbers N for which `folder` has an entry named `prefix` and N, ascending.
  std::vector<int> numbered(const std::string& folder, const std::string& prefix) const;
  // Whether this user, in this control group, may open the device.
  bool may_use(const std::string& device) const;

  // In bus order.
  std::vector<Card> cards(Card::Vendor vendor) const;
  std::optional<Card> first_discrete(Card::Vendor vendor) const;

  // Looks up the user, and the program unless that is given.
  link::GpuUser identify(int pid, std::string program, std::int64_t memory_mib) const;

  std::optional<std::string> find_tool(const std::string& name) const;
  // As `run_together` does.
  void run(const std::string& tool, const std::vector<Arguments>& runs,
           std::function<void(const ToolAnswers&)> on_done) const;

 private:
  std::vector<std::string> entries(const std::string& folder) const;
  void scan_bus();

  EventLoop* loop_;
  Children* children_;
  GpuQuery query_;
  std::vector<Card> cards_;
};

}  // namespace platoon::agent
