#include "launcher/commands/jobs.hpp"

#include "base/process.hpp"

namespace platoon::launcher {

int job_command(std::string_view command, const std::vector<std::string>& arguments) {
  raise_open_file_limit();
  const config::Query query = config::read_query(command, arguments);
  if (command == "ps") return ps_command(query);
  if (command == "logs") return logs_command(query);
  if (command == "attach") return attach_command(query);
  return stop_command(query);
}

}  // namespace platoon::launcher
