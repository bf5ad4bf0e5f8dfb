#include "launcher/commands/jobs.hpp"

#include <algorithm>

#include "base/process.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {

watch::KnownJob find_job(const config::Query& query) {
  std::vector<watch::KnownJob> others = watch::list_jobs();
  watch::KnownJob job = watch::take_job(others, query.job);
  const auto later = std::ranges::find_if(others, [&](const watch::KnownJob& other) {
    return other.view().name == query.job && other.view().started_at > job.view().started_at;
  });
  if (later != others.end()) say("passing over a later job: " + watch::describe_job(later->view()));
  return job;
}

int job_command(std::string_view command, const std::vector<std::string>& arguments) {
  raise_open_file_limit();
  const config::Query query = config::read_query(command, arguments);
  if (command == "ps") return ps_command(query);
  if (command == "logs") return logs_command(query);
  if (command == "attach") return attach_command(query);
  return stop_command(query);
}

}  // namespace platoon::launcher
