#include "config/sweep/sweep.hpp"

#include <algorithm>
#include <cstdint>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/command.hpp"
#include "config/error.hpp"
#include "config/limits.hpp"
#include "config/messages.hpp"
#include "config/sweep/csv.hpp"

namespace platoon::config {
namespace {

using Values = std::vector<std::string>;

// One --each, or the table: names whose values change together.
struct Axis {
  std::string source;
  Values names;
  std::vector<Values> rows;
};

[[noreturn]] void reject_size(const std::string& source) {
  throw Error(
      fmt::format("{}: the sweep goes past the limit of {} runs or {} MiB of values; split it up",
                  source, kMaxRuns, kMaxSweepBytes >> 20));
}

// Adds the numbers of a range such as 1..5. Leading zeros are kept, as in 08..10.
bool add_range(std::string_view text, Axis& axis) {
  const std::size_t dots = text.find("..");
  if (dots == std::string_view::npos) return false;
  const std::string_view ends[] = {text.substr(0, dots), text.substr(dots + 2)};
  if (!parse_number<double>(ends[0]) || !parse_number<double>(split(ends[1], '.').front())) {
    return false;
  }
  const auto first = parse_number<std::int32_t>(ends[0]);
  const auto last = parse_number<std::int32_t>(ends[1]);
  if (!first || !last || *first > *last) {
    reject({std::string(text), axis.source},
           "is not a range of whole numbers from low to high, such as 1..5; list the values");
  }
  if (axis.rows.size() + (std::int64_t{*last} - *first) >= kMaxRuns) reject_size(axis.source);
  const std::size_t width = ends[0].starts_with('0') ? ends[0].size() : 1;
  for (std::int64_t number = *first; number <= *last; ++number) {
    axis.rows.push_back({fmt::format("{:0{}}", number, width)});
  }
  return true;
}

Axis read_each(const Word& word) {
  const std::size_t equals = word.text.find('=');
  if (equals == std::string::npos) reject(word, "lacks its values; write it as lr=0.1,0.01");
  Axis axis{word.flag, {std::string(trim(word.text.substr(0, equals)))}};
  for (const std::string& part : split(word.text.substr(equals + 1), ',')) {
    const std::string value(trim(part));
    if (value.empty()) reject(word, "has an empty value; remove a comma, or use --table");
    if (value.starts_with('[') && value.find(']') == std::string::npos) {
      reject(word, "is split at every comma; give values that hold one in --table");
    }
    if (!add_range(value, axis)) axis.rows.push_back({value});
  }
  return axis;
}

bool has_decimal_comma(const std::string& value) {
  const Values parts = split(value, ',');
  if (parts.size() != 2 || !parse_number<int>(parts[0]) || !parse_number<double>(parts[1]))
    return false;
  // 64,32 is more likely a list, such as of the sizes of layers.
  return parts[0].size() == 1 || parts[1].find_first_of("eE") != std::string::npos;
}

// Empty if none of `values` looks like a slip. A row of totals or of units has empty cells too.
std::string doubt_about(const Values& values, const Values& names) {
  if (const auto odd = std::ranges::find_if(values, has_decimal_comma); odd != values.end()) {
    return fmt::format("{} is passed on as it is; if it is a number, write it with a point",
                       quote(*odd));
  }
  const auto empty = std::ranges::find_if(values, &std::string::empty);
  if (empty == values.end()) return "";
  return fmt::format("{} is empty, and is passed on as that; if the row is no run, remove it",
                     quote(names[empty - values.begin()]));
}

Axis read_table(const Word& path, LaunchContext context, const Warn& warn) {
  context.files = nullptr;  // the runs are stored, and so the table need not be
  const std::string text = read_text(path, context);
  if (!is_utf8(text)) reject(path, "is not UTF-8; save it as \"CSV UTF-8\"");
  std::vector<CsvRow> rows = parse_csv(text, printable(path.text));
  if (rows.size() < 2) reject(path, "has no run; it needs a row of names, and a row for each run");
  Axis axis{rows.front().source, rows.front().fields};
  // A spreadsheet also saves the columns that were emptied.
  while (axis.names.back().empty()) axis.names.pop_back();
  bool has_warned = false;
  for (auto row = rows.begin() + 1; row != rows.end(); ++row) {
    Values& values = row->fields;
    while (values.size() > axis.names.size() && values.back().empty()) values.pop_back();
    if (values.size() != axis.names.size()) {
      const bool may_follow_title = axis.rows.empty() && values.size() > axis.names.size();
      throw Error(fmt::format(
          "{}: the row has {}, but the first has {}; {}put a value that holds the separator in "
          "double quotes",
          row->source, count_of(values.size(), "value"), count_of(axis.names.size(), "name"),
          may_follow_title ? "remove any title above the row of names, and " : ""));
    }
    if (const std::string doubt = doubt_about(values, axis.names);
        !doubt.empty() && !std::exchange(has_warned, true)) {
      warn(row->source + ": " + doubt);
    }
    axis.rows.push_back(std::move(values));
  }
  return axis;
}

// Calls `visit` with each text in which {NAME} counts, apart from the job's name.
void for_each_template(auto& plan, const auto& visit) {
  visit(plan.command.program);
  for (auto& argument : plan.command.arguments) visit(argument);
  for (auto& argument : plan.command.controller_arguments) visit(argument);
  for (auto& path : plan.fetch.value) visit(path);
  for (auto& host : plan.hosts) {
    for (auto& [name, setting] : host.env) {
      if (setting.source == "command line") visit(setting.value);
    }
  }
}

bool mentions(const std::string& text, const std::string& name) {
  return text.find("{" + name + "}") != std::string::npos;
}

void check_name(const Word& name, const Sweep& sweep, const Plan& plan) {
  if (name.text.empty() || name.text.find_first_of("{}\n") != std::string::npos) {
    reject(name, "is not a name; give each list of values one, such as lr");
  }
  if (std::ranges::count(sweep.names, name.text) > 0) reject(name, "is given twice; keep one");
  bool is_used = false;
  bool differs_in_case = false;
  const auto look_at = [&](const std::string& text) {
    is_used |= mentions(text, name.text);
    differs_in_case |= mentions(to_lower(text), to_lower(name.text));
  };
  look_at(plan.name.value);
  for_each_template(plan, look_at);
  if (is_used) return;
  reject(name, fmt::format("is never used; write {{{}}} in the arguments, in -e or in --name{}{}",
                           printable(name.text),
                           differs_in_case ? ", with the same capitals" : ", or remove it",
                           non_ascii_note(name.text)));
}

}  // namespace

Sweep read_sweep(const CommandLine& line, const Plan& plan, const LaunchContext& context,
                 const Warn& warn) {
  std::vector<Axis> axes;
  for (const Word& path : line.values("table")) axes.push_back(read_table(path, context, warn));
  for (const Word& word : line.values("each")) axes.push_back(read_each(word));
  if (axes.empty()) throw Error("a sweep needs values; add --each NAME=V,V or --table FILE");

  Sweep sweep{.runs = {{}}};
  for (const Axis& axis : axes) {
    for (const std::string& name : axis.names) {
      check_name({name, axis.source}, sweep, plan);
      sweep.names.push_back(name);
    }
    if (sweep.runs.size() * axis.rows.size() > kMaxRuns) reject_size(axis.source);
    std::size_t bytes = 0;
    for (const Sweep::Run& before : std::exchange(sweep.runs, {})) {
      for (const Values& row : axis.rows) {
        Values values = before.values;
        values.insert(values.end(), row.begin(), row.end());
        for (const std::string& value : values) bytes += value.size() + sizeof(std::uint32_t);
        if (bytes > kMaxSweepBytes) reject_size(axis.source);
        sweep.runs.push_back({static_cast<int>(sweep.runs.size()) + 1, std::move(values)});
      }
    }
  }
  return sweep;
}

// In one pass, so that braces within a value stay as they are.
std::string substitute(std::string_view text, const Values& names, const Values& values) {
  std::string result;
  for (std::size_t close = 0; (close = text.find('}')) != std::string_view::npos;
       text.remove_prefix(close + 1)) {
    const std::size_t open = text.rfind('{', close);
    const auto name = open == std::string_view::npos
                          ? names.end()
                          : std::ranges::find(names, text.substr(open + 1, close - open - 1));
    if (name == names.end()) {
      result += text.substr(0, close + 1);
    } else {
      result.append(text.substr(0, open)).append(values[name - names.begin()]);
    }
  }
  return result.append(text);
}

Plan plan_of_run(Plan plan, const Sweep& sweep, const Sweep::Run& run) {
  plan.name.value = name_of_run(plan, sweep, run);
  for_each_template(plan,
                    [&](std::string& text) { text = substitute(text, sweep.names, run.values); });
  return plan;
}

// A value may be a path, and a name with a slash would read as a log folder.
std::string name_of_run(const Plan& plan, const Sweep& sweep, const Sweep::Run& run) {
  std::string name = printable(substitute(plan.name.value, sweep.names, run.values));
  std::ranges::replace(name, '/', '_');
  return name.empty() ? "run" : name.substr(0, kMaxNameBytes);
}

std::string name_of_sweep(const Plan& plan, const Sweep& sweep) {
  for (const std::string& name : {plan.name.value, default_name(plan.command)}) {
    const auto varies = [&](const std::string& one) { return mentions(name, one); };
    if (std::ranges::none_of(sweep.names, varies)) return name;
  }
  return "sweep";
}

}  // namespace platoon::config
