// `platoon report`, which writes one HTML page on a job or a sweep.

#include <fcntl.h>

#include <filesystem>

#include <fmt/core.h>

#include "base/fd.hpp"
#include "config/error.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/report/page.hpp"
#include "launcher/report/report_data.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {

int report_command(const config::Query& query) {
  if (query.json && !query.output.empty())
    throw config::Error("--json writes no file; leave it or --output out");
  const watch::KnownJob job = find_job(query);
  const watch::JobView& view = job.view();
  std::error_code ignored;
  if (!std::filesystem::is_directory(view.folder, ignored)) {
    say(view.run && view.started_at.empty()
            ? fmt::format("{} has not started, so there is nothing to report",
                          watch::title_of(view))
            : fmt::format("the logs of {} were moved or removed; if moved, give their folder as "
                          "the job",
                          watch::title_of(view)));
    return kSystemFailed;
  }
  const auto now_ms = static_cast<std::int64_t>(link::unix_milliseconds());
  const config::Json data = view.sweep ? report::sweep_data(watch::SweepView(view), now_ms)
                                       : report::job_data(view, now_ms);
  if (query.json) return print(config::to_text(data, -1));
  if (query.output == "-") return print(report::page_of(data));

  const bool is_default = query.output.empty();
  const std::string path = is_default ? view.folder + "/report.html" : query.output;
  // In a shared log folder, another user's link must not redirect the page.
  const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | (is_default ? O_NOFOLLOW : 0);
  const std::string page = report::page_of(data);
  const Fd file(::open(path.c_str(), flags, 0666));
  if (!file || !write_all(file.get(), page)) {
    const std::string reason = std::generic_category().message(errno);
    say(fmt::format("cannot write {}: {}; name another file with -o", path, reason));
    return kSystemFailed;
  }
  return print(path + "\n");
}

}  // namespace platoon::launcher
