#pragma once

// The commands of `platoon`, among which platoon_main.cpp chooses. Each returns its exit code, or
// throws config::Error.

#include <string>
#include <vector>

#include "config/query.hpp"

namespace platoon::launcher {

// These take the options of a launch. They look for --help themselves, since it may be the value of
// -w. `platoon-launcher` runs only run_command.
int run_command(const std::vector<std::string>& arguments);
int submit_command(const std::vector<std::string>& arguments);
int sweep_command(const std::vector<std::string>& arguments);
int torchrun_command(const std::vector<std::string>& arguments);
int gpus_command(std::vector<std::string> arguments);
int envs_command(std::vector<std::string> arguments);
int doctor_command(const std::vector<std::string>& arguments);
int bench_command(const std::vector<std::string>& arguments);

// These are about a job that has been started.
int ps_command(const config::Query& query);
int logs_command(config::Query query);
int attach_command(config::Query query);
int stacks_command(const config::Query& query);
int report_command(const config::Query& query);
int wait_command(const config::Query& query);
int stop_command(const config::Query& query);
int rerun_command(const config::Query& query);
int fetch_command(const config::Query& query);

int help_command(const std::vector<std::string>& arguments);

// Whether -h or --help comes before any --.
bool asks_for_help(const std::vector<std::string>& arguments);

}  // namespace platoon::launcher
