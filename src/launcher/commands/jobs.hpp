#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/query.hpp"

// The commands for jobs that have been started. Each returns its exit code.
namespace platoon::launcher {

// Reads the arguments of "ps", "logs", "attach" or "stop", and runs it.
int job_command(std::string_view command, const std::vector<std::string>& arguments);

int ps_command(const config::Query& query);
int logs_command(const config::Query& query);
int attach_command(config::Query query);
int stop_command(const config::Query& query);

}  // namespace platoon::launcher
