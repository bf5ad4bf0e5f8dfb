#pragma once

// Runs one short job of `platoon doctor --deep` in a process of its own, so that several can run at
// once. It is an ordinary job, whose plan comes on standard input.

#include <functional>
#include <string>
#include <vector>

#include "config/json.hpp"
#include "launcher/hosts/connector.hpp"

namespace platoon::launcher::doctor {

// The only argument of that process.
inline constexpr std::string_view kTestJobRequest = "--platoon-test-job";

struct TestJobEnd {
  std::vector<config::Json> rows;  // the JSON objects that its workers have printed
  std::string failure;             // its report; empty after success
};

// The job takes the hosts' devices, variables and network from the connector's plan. Throws
// std::system_error.
Child start_test_job(Connector& connector, std::vector<config::Host> hosts, config::Command command,
                     std::function<void(const TestJobEnd&)> on_end);

// Returns the exit code.
int test_job_main();

}  // namespace platoon::launcher::doctor
