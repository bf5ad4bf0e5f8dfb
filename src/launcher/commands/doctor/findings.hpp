#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "link/inventory.hpp"
#include "link/services.hpp"

namespace platoon::launcher::doctor {

struct Problem {
  std::string check;  // the column that it belongs to
  std::string what;
  std::string fix;
};

// All that was learnt of one host.
struct Findings {
  std::string name;
  std::string connection;
  std::vector<Problem> problems;

  std::optional<link::Examined> system;  // nothing if it was not reached
  bool needs_python = true;
  std::vector<link::Gpu> gpus;
  // Ahead of the launcher's, and how far that can be off.
  std::int64_t clock_ahead_ms = 0;
  std::int64_t clock_doubt_ms = 0;

  std::string interface;
  std::string address;
  std::vector<std::string> reaches;
  std::vector<std::string> cannot_reach;
  bool reaches_launcher = false;
};

// A message of Platoon's, which says what to do on its last line or after its last semicolon.
Problem problem_from(std::string check, const std::string& message);

// Adds the problems that follow from the figures, and from comparing the hosts.
void diagnose(std::vector<Findings>& hosts);

std::string as_table(const std::vector<Findings>& hosts);
std::string as_json(const std::vector<Findings>& hosts);

// "64 MiB"; "-" for a negative number.
std::string size_text(std::int64_t bytes);

}  // namespace platoon::launcher::doctor
