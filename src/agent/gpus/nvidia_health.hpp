#pragma once

// The fields of nvidia-smi that tell of a GPU which may fail. Drivers differ in which they know,
// and refuse a whole query for one that they do not.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "agent/processes/tool_runner.hpp"

namespace platoon::agent {

// Drivers have gained these fields in a fixed order, so each knows the first so many.
class HealthFields {
 public:
  // All, unless this process has seen `tool` refuse some.
  explicit HealthFields(std::string tool);

  // For the end of a --query-gpu list: each name follows a comma.
  std::string names() const;
  std::size_t count() const { return count_; }
  // Drops the field that `answer` refuses and the later ones. False if it refuses none.
  bool drop_refused(const ToolAnswer& answer);

  // A driver that lacks the fields of row remapping tells the same through this query, which
  // gives a GPU's bus and then two values.
  std::optional<std::string> remapping_query() const;

  // What is wrong with a GPU that has these values, as link::Gpu::concern says it.
  static std::string concern_in(const std::vector<std::string>& values);
  static std::string concern_in_remapping(const std::string& pending, const std::string& failure);

 private:
  std::string tool_;
  std::size_t count_;
};

}  // namespace platoon::agent
