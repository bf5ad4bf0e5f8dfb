#include "agent/gpus/nvidia_health.hpp"

#include <map>

#include "agent/gpus/hardware.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

enum HealthField : std::uint8_t {
  kUncorrected,
  kRetirementPending,
  kRemappingPending,
  kRemappingFailed,
  kRecoveryAction,
  kHealthFieldCount
};

// The volatile count starts again at a reset, so it holds only errors that still matter.
constexpr const char* kHealthFieldNames[kHealthFieldCount] = {
    "ecc.errors.uncorrected.volatile.total", "retired_pages.pending", "remapped_rows.pending",
    "remapped_rows.failure", "gpu_recovery_action"};

constexpr int kInvalidArgument = 2;

// By the tool's path. It spares every later listing a run that would only be refused.
std::map<std::string, std::size_t>& known_field_counts() {
  static std::map<std::string, std::size_t> counts;
  return counts;
}

// Some drivers print these flags as numbers.
bool is_flag_set(const std::string& value) { return value == "Yes" || value == "1"; }

}  // namespace

HealthFields::HealthFields(std::string tool)
    : tool_(std::move(tool)),
      count_(known_field_counts().try_emplace(tool_, kHealthFieldCount).first->second) {}

std::string HealthFields::names() const {
  std::string list;
  for (std::size_t field = 0; field < count_; ++field)
    list += std::string(",") + kHealthFieldNames[field];
  return list;
}

bool HealthFields::drop_refused(const ToolAnswer& answer) {
  const std::string said = answer.output + answer.error;
  const bool names_field = said.find("not a valid field") != std::string::npos;
  if (count_ == 0 || (!names_field && answer.status.code != kInvalidArgument)) return false;
  std::size_t field = 0;
  while (field < count_ && said.find(kHealthFieldNames[field]) == std::string::npos) ++field;
  count_ = known_field_counts()[tool_] = field < count_ ? field : 0;
  return true;
}

std::optional<std::string> HealthFields::remapping_query() const {
  if (count_ > kRemappingFailed) return std::nullopt;
  return "--query-remapped-rows=gpu_bus_id,remapped_rows.pending,remapped_rows.failure";
}

std::string HealthFields::concern_in(const std::vector<std::string>& values) {
  const auto value = [&](HealthField field) { return field < values.size() ? values[field] : ""; };
  const std::string action = value(kRecoveryAction);
  if (is_flag_set(value(kRemappingFailed))) return concern_in_remapping("", "Yes");
  // In place of a value that it lacks, nvidia-smi prints a reason such as "[Not Supported]".
  if (!action.empty() && action != "None" && action != "N/A" && !action.starts_with('['))
    return "needs the recovery action " + action.substr(0, 40);
  if (const std::int64_t errors = leading_number(value(kUncorrected)); errors > 0)
    return "has had " + count_of(errors, "uncorrected memory error");
  if (is_flag_set(value(kRetirementPending))) return "needs a reset to retire bad memory";
  return concern_in_remapping(value(kRemappingPending), "");
}

std::string HealthFields::concern_in_remapping(const std::string& pending,
                                               const std::string& failure) {
  if (is_flag_set(failure)) return "has failed to remap a row of bad memory";
  return is_flag_set(pending) ? "needs a reset to remap a row of bad memory" : "";
}

}  // namespace platoon::agent
