#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/query.hpp"
#include "launcher/watch/known_job.hpp"

// The commands for jobs that have been started. Each returns its exit code.
namespace platoon::launcher {

// Reads the arguments of "ps", "logs", "attach" or "stop", and runs it.
int job_command(std::string_view command, const std::vector<std::string>& arguments);

// The job that `query` names. Says so if that passes over a later one of the name.
watch::KnownJob find_job(const config::Query& query);

int ps_command(const config::Query& query);
int logs_command(const config::Query& query);
int attach_command(config::Query query);
int stop_command(const config::Query& query);

}  // namespace platoon::launcher
