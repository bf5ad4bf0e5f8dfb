// Prints the findings of `platoon doctor`, as a table or as JSON.

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/json.hpp"
#include "config/messages.hpp"
#include "launcher/commands/doctor/findings.hpp"

namespace platoon::launcher::doctor {
namespace {

using config::Json;
using config::text_or_null;
using config::unless_negative;
using Row = std::vector<std::string>;

std::string describe_gpus(const std::vector<link::Gpu>& gpus) {
  std::map<std::string, int> counts;
  for (const link::Gpu& gpu : gpus) ++counts[gpu.name];
  Row parts;
  for (const auto& [name, count] : counts) parts.push_back(fmt::format("{} x {}", count, name));
  const auto used = std::ranges::count_if(gpus, [](const auto& gpu) { return !gpu.users.empty(); });
  if (used > 0) parts.push_back(fmt::format("{} in use", used));
  return join(parts, ", ");
}

Row row_of(const Findings& host) {
  Row row{host.name};
  const auto has_problem = [&](const char* check) {
    return std::ranges::count(host.problems, check, &FailedCheck::check) > 0;
  };
  const auto add = [&](const char* check, const std::string& value) {
    const bool is_bad = has_problem(check);
    row.push_back((is_bad ? "!" : "") +
                  (value.empty() ? std::string(is_bad ? "none" : "-") : value));
  };
  const link::Examined system = host.system.value_or(link::Examined{});
  const std::string ok = host.system ? "ok" : "";
  const auto verdict = [&](const char* check) { add(check, has_problem(check) ? "bad" : ok); };
  add("login", has_problem("login") ? "failed" : host.connection);
  verdict("folder");
  add("python", system.python_version);
  add("torch", system.torch_version);
  add("gpus", describe_gpus(host.gpus));
  add("driver", system.driver_version);
  add("nccl", system.nccl_version);
  add("shm", size_text(system.shm_free));
  add("disk", size_text(system.disk_free));
  verdict("limits");
  const std::int64_t tenths = std::llround(static_cast<double>(host.clock_ahead_ms) / 100);
  add("clock", host.system ? fmt::format("{:+.1f} s", static_cast<double>(tenths) / 10) : "");
  add("network", host.address.empty() ? "" : host.interface + " " + host.address);
  const std::size_t peers = host.reaches.size() + host.cannot_reach.size();
  add("reach", peers == 0 ? "" : fmt::format("{} of {}", host.reaches.size(), peers));
  add("health", has_problem("health") ? "bad" : host.has_run_health_check ? "ok" : "");
  add("compute", has_problem("compute") ? "bad" : host.devices.empty() ? "" : "ok");
  double best = 0;
  for (const auto& [partner, result] : host.pairs) best = std::max(best, result.gb_per_s);
  add("collectives", best == 0 ? "" : fmt::format("{:.3g} GB/s", best));
  return row;
}

// Columns that no host has anything for would only make the table wrap.
void drop_empty_columns(std::vector<Row>& rows) {
  for (std::size_t column = rows.front().size(); column-- > 0;) {
    const auto is_empty = [column](const Row& row) { return row[column] == "-"; };
    if (!std::all_of(rows.begin() + 1, rows.end(), is_empty)) continue;
    for (Row& row : rows) row.erase(row.begin() + static_cast<long>(column));
  }
}

std::string indented(const std::string& text) {
  Row lines = split(text, '\n');
  for (std::string& line : lines) line = config::printable(line);
  return join(lines, "\n    ");
}

Json json_of(const link::Gpu& gpu) {
  Json users = Json::array();
  for (const link::GpuUser& user : gpu.users) {
    users.push_back({{"pid", user.pid},
                     {"user", text_or_null(user.user)},
                     {"program", text_or_null(user.program)},
                     {"memory_mib", user.memory_mib}});
  }
  return {{"index", gpu.index},
          {"name", gpu.name},
          {"type", gpu.name},
          {"memory_mib", gpu.memory_mib},
          {"users", users}};
}

Json json_of(const Findings& host) {
  Json json{{"name", host.name}, {"reached", host.system.has_value()}, {"problems", Json::array()}};
  for (const auto& [check, problem] : host.problems) {
    json["problems"].push_back(
        {{"check", check}, {"what", problem.what}, {"fix", text_or_null(problem.fix)}});
  }
  if (!host.system) return json;
  const link::Examined& system = *host.system;
  json.update({{"connection", host.connection},
               {"python", text_or_null(system.python_version)},
               {"torch", text_or_null(system.torch_version)},
               {"driver", text_or_null(system.driver_version)},
               {"nccl", text_or_null(system.nccl_version)},
               {"gpus", Json::array()},
               {"shm_free_bytes", unless_negative(system.shm_free)},
               {"disk_free_bytes", unless_negative(system.disk_free)},
               {"max_open_files", unless_negative(system.open_files)},
               {"max_processes", unless_negative(system.processes)},
               {"max_locked_bytes", unless_negative(system.locked_memory)},
               {"clock_ahead_ms", host.clock_ahead_ms},
               {"interface", text_or_null(host.interface)},
               {"address", text_or_null(host.address)},
               {"reaches", host.reaches},
               {"cannot_reach", host.cannot_reach},
               {"reaches_launcher", host.reaches_launcher}});
  for (const link::Gpu& gpu : host.gpus) json["gpus"].push_back(json_of(gpu));
  for (const DeviceResult& result : host.devices) {
    json["computations"].push_back({{"device", result.device},
                                    {"model", result.model},
                                    {"correct", result.is_correct},
                                    {"seconds", result.seconds}});
  }
  for (const auto& [partner, result] : host.pairs) {
    json["collectives"].push_back(
        {{"with", partner},
         {"ok", !result.has_failed()},
         {"bus_gb_per_s", result.has_failed() ? Json() : Json(result.gb_per_s)}});
  }
  return json;
}

}  // namespace

std::string size_text(std::int64_t bytes) { return bytes < 0 ? "-" : describe_size(bytes); }

std::string as_table(const std::vector<Findings>& hosts) {
  std::vector<Row> rows{{"HOST", "LOGIN", "FOLDER", "PYTHON", "TORCH", "GPUS", "DRIVER", "NCCL",
                         "SHM", "DISK", "LIMITS", "CLOCK", "NETWORK", "REACHES", "HEALTH",
                         "COMPUTE", "COLLECTIVES"}};
  std::string problems;
  std::size_t count = 0;
  Row tunnelled;
  for (const Findings& host : hosts) {
    rows.push_back(row_of(host));
    if (!host.address.empty() && !host.reaches_launcher) tunnelled.push_back(host.name);
    for (const auto& [check, problem] : host.problems) {
      ++count;
      problems += fmt::format("{}: {}\n", host.name, indented(problem.what));
      if (!problem.fix.empty()) problems += fmt::format("  fix: {}\n", indented(problem.fix));
    }
  }
  drop_empty_columns(rows);
  std::string text = config::align(rows) + "\n";
  if (!tunnelled.empty()) {
    text += fmt::format("{} cannot dial the launcher, so Platoon will tunnel that traffic.\n",
                        join(tunnelled, ", "));
  }
  return text + (count == 0 ? "No problems.\n"
                            : fmt::format("{}:\n{}", count_of(count, "problem"), problems));
}

std::string as_json(const std::vector<Findings>& hosts) {
  // Scripts of the first release read "version".
  Json json{{"format_version", 1}, {"version", 1}, {"ok", have_no_problems(hosts)}};
  for (const Findings& host : hosts) json["hosts"].push_back(json_of(host));
  return config::to_text(json);
}

}  // namespace platoon::launcher::doctor
