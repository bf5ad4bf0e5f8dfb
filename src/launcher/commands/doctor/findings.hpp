#pragma once

// What `platoon doctor` learns of the hosts, what it concludes (diagnosis.cpp), and how it prints
// both (presentation.cpp).

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "launcher/commands/doctor/deep_verdicts.hpp"
#include "link/requests.hpp"

namespace platoon::launcher::doctor {

struct FailedCheck {
  std::string check;  // its column in the table
  Problem problem;
};

// All that was learnt of one host.
struct Findings {
  std::string name;
  std::string connection;
  std::vector<FailedCheck> problems;

  std::optional<link::Examined> system;  // nothing if it was not reached
  bool needs_python = true;
  std::vector<link::Gpu> gpus;
  // How far the host's clock is ahead of the launcher's, and the error of that measurement.
  std::int64_t clock_ahead_ms = 0;
  std::int64_t clock_doubt_ms = 0;

  std::string interface;
  std::string address;
  std::vector<std::string> reaches;
  std::vector<std::string> cannot_reach;
  bool reaches_launcher = false;

  bool has_run_health_check = false;
  // From --deep.
  std::vector<DeviceResult> devices;
  std::vector<std::pair<std::string, PairResult>> pairs;  // each with its partner's name

  // Adds a problem that a job would meet too. Its code tells which check has failed.
  void add(Problem problem);
};

bool have_no_problems(const std::vector<Findings>& hosts);

// Adds the problems that follow from the figures, and from comparing the hosts.
void diagnose(std::vector<Findings>& hosts);

std::string as_table(const std::vector<Findings>& hosts);
std::string as_json(const std::vector<Findings>& hosts);

// "64 MiB"; "-" for a negative number.
std::string size_text(std::int64_t bytes);

}  // namespace platoon::launcher::doctor
