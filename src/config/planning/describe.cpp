#include "config/planning/describe.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <span>

#include <fmt/core.h>

#include "base/interfaces.hpp"
#include "base/text.hpp"
#include "config/json.hpp"
#include "config/messages.hpp"
#include "config/options.hpp"

namespace platoon::config {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t kRunsDescribed = 10;

Row words_of(const Command& command) {
  Row words{command.experiment + command.program};
  words.insert(words.end(), command.arguments.begin(), command.arguments.end());
  return words;
}

Row words_of(const Command& command, const Sweep& sweep, const Sweep::Run& run) {
  Row words = words_of(command);
  for (std::string& word : words) word = substitute(word, sweep.names, run.values);
  return words;
}

std::string as_typed(Row words) {
  for (std::string& word : words) word = shell_word(word);
  return printable(join(words, " "));
}

std::string describe_command(const Command& command) {
  if (command.experiment.empty() && command.program.empty()) return "Program: none given\n";
  return fmt::format("{}: {}\n", command.program.empty() ? "Experiment" : "Program",
                     as_typed(words_of(command)));
}

std::string describe_runs(const Command& command, const Sweep& sweep) {
  if (sweep.runs.empty()) return "";
  const std::size_t shown = std::min(sweep.runs.size(), kRunsDescribed);
  std::vector<Row> rows{{"RUN"}};
  rows[0].insert(rows[0].end(), sweep.names.begin(), sweep.names.end());
  rows[0].emplace_back("COMMAND");
  for (const Sweep::Run& run : std::span(sweep.runs).first(shown)) {
    Row& row = rows.emplace_back(run.values);
    row.insert(row.begin(), std::to_string(run.number));
    row.push_back(as_typed(words_of(command, sweep, run)));
  }
  const std::size_t rest = sweep.runs.size() - shown;
  return fmt::format("\nSweep: {}\n{}{}", count_of(sweep.runs.size(), "run"), align(rows),
                     rest == 0 ? "" : fmt::format("... and {} more, which --json lists\n", rest));
}

Json run_as_json(const Plan& plan, const Sweep& sweep, const Sweep::Run& run) {
  Json json{{"number", run.number}, {"name", name_of_run(plan, sweep, run)}};
  for (std::size_t i = 0; i < sweep.names.size(); ++i)
    json["values"][sweep.names[i]] = run.values[i];
  json["command"] = words_of(plan.command, sweep, run);
  return json;
}

std::string address(const Host& host) {
  std::string text = host.name;
  if (host.name.find(':') != std::string::npos) text = fmt::format("[{}]", text);
  if (!host.user.empty()) text = fmt::format("{}@{}", host.user, text);
  if (host.port != 0) text = fmt::format("ssh://{}:{}", text, host.port);
  return host.is_local ? text + " (here)" : text;
}

std::string describe_torchrun_devices(const Host& host, const TorchrunSettings& torchrun) {
  using enum TorchrunSettings::WorkerPer;
  if (host.workers.value)
    return count_of(*host.workers.value, "GPU") + ", shared if too few, or CPUs";
  return torchrun.worker_per == gpu   ? "every GPU"
         : torchrun.worker_per == cpu ? "every CPU"
                                      : "every GPU, or else every CPU";
}

// Empty unless the launcher starts only its own host.
std::string describe_part(const Plan& plan) {
  if (!plan.torchrun || !plan.part().is_partial()) return "";
  return fmt::format(
      "This is node {} of {}, each started by itself. The workers meet at {}.\n",
      plan.part().node_rank, plan.part().nodes,
      endpoint_of(plan.torchrun->master_addr, std::to_string(plan.torchrun->master_port)));
}

std::string describe_devices(const Host& host, const Plan& plan) {
  if (plan.cpu_workers > 0) {
    return host.workers.value ? count_of(*host.workers.value, "worker") + " at a time"
                              : "a worker for each core";
  }
  if (!host.devices.value) {
    const std::string& type = plan.accelerator.value;
    const std::string noun =
        fmt::format("{}{}", plan.free.value ? "free " : "", type.empty() ? "GPU" : type + " GPU");
    if (plan.gpus.value > 0 && !host.workers.value) return "any " + noun;
    if (plan.torchrun && plan.gpus.value == 0 && !plan.wait.value && noun == "GPU")
      return describe_torchrun_devices(host, *plan.torchrun);
    const bool takes_any = plan.wait.value && plan.gpus.value == 0;
    return host.workers.value
               ? (takes_any ? "any " : "first ") + count_of(*host.workers.value, noun)
               : "every " + noun;
  }
  Row names;
  for (const Device& device : *host.devices.value) names.push_back(device.name);
  return join(names, " ");
}

std::string device_sources(const Host& host) {
  if (!host.workers.value || host.workers.source == host.devices.source) return host.devices.source;
  return fmt::format("{}; count: {}", host.devices.source, host.workers.source);
}

std::string describe_hosts(const Plan& plan) {
  const std::vector<Host>& hosts = plan.hosts;
  std::vector<Row> rows{{"HOST", "FROM", "RANKS", "DEVICES", "FROM"}};
  int first = 0;
  bool ranks_known = plan.gpus.value == 0 && plan.cpu_workers == 0;
  for (const Host& host : hosts) {
    const int count = host.devices.value ? static_cast<int>(host.devices.value->size())
                                         : host.workers.value.value_or(0);
    if (plan.part().node_rank > 0) {
      first = plan.part().node_rank * count;
      ranks_known = count > 0;
    }
    std::string ranks = ranks_known ? std::to_string(first) : "?";
    if (ranks_known && count == 0) ranks += "-?";
    if (ranks_known && count > 1) ranks += fmt::format("-{}", first + count - 1);
    first += count;
    ranks_known = ranks_known && count > 0;
    rows.push_back(
        {address(host), host.source, ranks, describe_devices(host, plan), device_sources(host)});
  }
  std::string text = align(rows) + describe_part(plan);
  if (!ranks_known) text += "?: known at launch, once the hosts have listed their GPUs.\n";
  if (std::any_of(hosts.begin(), hosts.end(), std::mem_fn(&Host::takes_login_devices))) {
    text += "A remote host whose login sets PLATOON_DEVICES uses those devices instead.\n";
  }
  return text;
}

std::string describe_settings(const Plan& plan) {
  std::vector<Row> rows{{"SETTING", "VALUE", "FROM"}};
  for (const Option& option : options()) {
    if (option.field.show == nullptr) continue;
    const auto [value, source] = option.field.show(plan);
    const std::string text =
        std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
    rows.push_back({std::string(option.name), text.empty() ? "-" : text, source});
  }
  return align(rows);
}

// Names and sources only: values may be secrets.
std::string describe_variables(const std::vector<Host>& hosts) {
  std::map<std::pair<std::string, std::string>, Row> hosts_by_variable;
  for (const Host& host : hosts) {
    for (const auto& [name, setting] : host.env)
      hosts_by_variable[{name, setting.source}].push_back(host.name);
  }
  if (hosts_by_variable.empty()) return "";
  std::vector<Row> rows{{"VARIABLE", "FROM", "HOSTS"}};
  for (const auto& [variable, names] : hosts_by_variable) {
    rows.push_back(
        {variable.first, variable.second, names.size() == hosts.size() ? "all" : join(names, " ")});
  }
  return "\n" + align(rows);
}

Json host_as_json(const Host& host) {
  Json devices;
  if (host.devices.value) {
    for (const Device& device : *host.devices.value) devices.push_back(device.name);
  }
  Json variables = Json::array();
  for (const auto& [name, setting] : host.env) {
    variables.push_back({{"name", name}, {"source", setting.source}});
  }
  return {
      {"name", host.name},
      {"devices", devices},
      {"workers", or_null(host.workers.value)},
      {"user", text_or_null(host.user)},
      {"port", host.port != 0 ? Json(host.port) : Json()},
      {"local", host.is_local},
      {"sources",
       {{"name", host.source}, {"devices", host.devices.source}, {"workers", host.workers.source}}},
      {"env", variables},
  };
}

}  // namespace

std::string describe_as_table(const Plan& plan, const Sweep& sweep) {
  return fmt::format("{}\n{}\n{}{}{}", describe_command(plan.command), describe_hosts(plan),
                     describe_settings(plan), describe_variables(plan.hosts),
                     describe_runs(plan.command, sweep));
}

std::string describe_as_json(const Plan& plan, const Sweep& sweep) {
  Json json{{"format_version", 1}};
  json["command"] = {{"experiment", text_or_null(plan.command.experiment)},
                     {"program", text_or_null(plan.command.program)},
                     {"arguments", plan.command.arguments},
                     {"controller", text_or_null(plan.command.controller)},
                     {"controller_arguments", plan.command.controller_arguments}};
  for (const Host& host : plan.hosts) json["hosts"].push_back(host_as_json(host));
  for (const Option& option : options()) {
    if (option.field.show == nullptr) continue;
    const auto [value, source] = option.field.show(plan);
    json["settings"][std::string(option.name)] = {
        {"value", std::visit([](const auto& held) { return Json(held); }, value)},
        {"source", source}};
  }
  if (const std::optional<TorchrunSettings>& torchrun = plan.torchrun) {
    json["torchrun"] = {
        {"node_rank", torchrun->part.node_rank},
        {"nodes", torchrun->part.nodes},
        {"master_addr", text_or_null(torchrun->master_addr)},
        {"master_port", torchrun->master_port != 0 ? Json(torchrun->master_port) : Json()}};
  }
  for (const Sweep::Run& run : sweep.runs) json["runs"].push_back(run_as_json(plan, sweep, run));
  return to_text(json);
}

}  // namespace platoon::config
