// Tests the reading of growing logs, job.json's round trip, and the marking of stragglers.

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <list>

#include <doctest/doctest.h>

#include "launcher/watch/attempt_history.hpp"
#include "launcher/watch/growing_file.hpp"
#include "launcher/watch/job_index.hpp"
#include "launcher/watch/job_view.hpp"
#include "launcher/watch/log_reader.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher::watch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

struct Folder {
  Folder() { fs::create_directory(path); }
  Folder(const Folder&) = delete;
  ~Folder() { fs::remove_all(path); }

  std::string append(const std::string& name, const std::string& text) const {
    std::ofstream(path / name, std::ios::app) << text;
    return path / name;
  }

  fs::path path = fs::temp_directory_path() / ("platoon-watch-" + std::to_string(::getpid()));
};

std::string tail_of(const std::string& text, int lines) {
  const Folder folder;
  GrowingFile file(folder.append("log", text));
  file.keep_last(lines);
  return file.read();
}

TEST_CASE("a log is read once, as it appears and grows") {
  const Folder folder;
  GrowingFile file(folder.path / "log");
  CHECK(file.read().empty());
  folder.append("log", "one\ntw");
  CHECK(file.read() == "one\ntw");
  folder.append("log", "o\n");
  CHECK(file.read() == "o\n");
  CHECK(file.read().empty());
}

TEST_CASE("a log that is rotated, truncated or saved by an editor is followed") {
  const Folder folder;
  GrowingFile file(folder.append("log", "one\n"));
  CHECK(file.read() == "one\n");
  fs::rename(folder.append("log", "two\n"), folder.path / "log.1");
  CHECK(file.read().empty());
  folder.append("log", "three\n");
  CHECK(file.read() == "two\nthree\n");
  fs::rename(folder.append("saved", "three\nfour\n"), folder.path / "log");
  CHECK(file.read() == "four\n");
  fs::resize_file(folder.path / "log", 0);
  folder.append("log", "longer than before\n");
  CHECK(file.read() == "longer than before\n");
}

TEST_CASE("a tail counts a bar as one line") {
  CHECK(tail_of("a\nb\nc\n", 2) == "b\nc\n");
  CHECK(tail_of("a\nb\nc", 2) == "b\nc");
  CHECK(tail_of("a\r\nb\r\nc\r\n", 2) == "b\r\nc\r\n");
  CHECK(tail_of("a\nb\n\r1%\r2%", 2) == "b\n\r1%\r2%");
  const std::string nested = "\router\n\rinner\033[A\router\n\rinner\033[A";
  CHECK(tail_of("a\nb\n" + nested, 2) == "b\n" + nested);
  CHECK(tail_of("a\nb\n", 5) == "a\nb\n");
  CHECK(tail_of("a\nb\n", 0).empty());
  const std::string wide(200000, 'x');
  CHECK(tail_of("a\n" + wide + "\nb\n", 2) == wide + "\nb\n");
  std::string endless_bar;
  while (endless_bar.size() < 5 << 20) endless_bar += "\r" + wide;
  const std::string tail = tail_of("a\n" + endless_bar, 2);
  CHECK((tail.starts_with('\r') && tail.size() < endless_bar.size()));
}

TEST_CASE("a status comes back whole from its JSON") {
  const JobStatus::Process worker{.rank = 0,
                                  .device = "cuda0",
                                  .gpu = JobStatus::Gpu{"H100", "GPU-1", 81559, "0000:3b:00.0"},
                                  .cpus = std::vector{0, 1},
                                  .exit = {.signal = "SIGKILL"},
                                  .tree = {{7, "python", "S", ""}}};
  const JobStatus::Failure cause{
      .kind = "worker", .message = "it failed", .is_cause = true, .last_lines = {"", "Error"}};
  const std::string text = to_json({.format_version = 1,
                                    .id = "1f0c",
                                    .arguments = {"", "-v"},
                                    .hosts = {{.name = "h1", .workers = {worker}}},
                                    .failed_attempts = {{.failures = {cause, {.kind = "host"}}}},
                                    .outcome = JobStatus::Outcome{.exit = {.code = 1}}});
  const JobStatus read = job_status_from_json(text).value();
  CHECK(to_json(read) == text);
  CHECK(read.arguments == std::vector<std::string>{"", "-v"});
  CHECK(read.hosts.at(0).workers.at(0).gpu->memory_mib == 81559);
  CHECK(read.cause().last_lines == cause.last_lines);
  CHECK(read.exit().code == 1);
  CHECK(text.find(R"("controller": null)") != std::string::npos);
}

TEST_CASE("a status opens despite fields that are unknown or of another type") {
  const JobStatus read = job_status_from_json(R"({"format_version": 2, "id": "1f0c", "new": [1],
      "attempt": "1", "launcher_pid": 1.5, "outcome": 3, "hosts": [7, {"name": "h2", "workers": {}}]})")
                             .value();
  CHECK(read.host_names() == std::vector<std::string>{"", "h2"});
  CHECK((read.attempt == 0 && !read.launcher_pid && !read.outcome && read.world_size() == 0));
  for (const char* text : {"", "[]", "{", R"({"id": "1f0c"})"})
    CHECK_FALSE(job_status_from_json(text));
}

TEST_CASE("512 workers that fail 137 times leave a small record with every cause") {
  AttemptHistory history;
  JobStatus::FailedAttempt failed{.hosts = {"h1"}};
  failed.failures.assign(512, {.kind = "worker", .message = "rank 1 on h1 exited with code 1"});
  for (; failed.attempt < 137; ++failed.attempt) history.add(failed);
  CHECK(to_json({.failed_attempts = history.attempts()}).size() < 512 << 10);
  CHECK(history.attempts().size() == 137);
  CHECK(history.attempts().back().failures.size() == 512);

  failed.failures = {{.message = std::string(100000, 'x')}};
  for (; failed.attempt < 142; ++failed.attempt) history.add(failed);
  CHECK(to_json({.failed_attempts = history.attempts()}).size() < 512 << 10);
  CHECK(history.attempts().front().attempt == 0);
  CHECK(history.attempts().back().attempt == 141);
}

JobView job_of(int workers, const std::string& folder = "/nowhere") {
  JobView job{{.state = "running", .hosts = {{.name = "h1"}}}, folder};
  for (int rank = 0; rank < workers; ++rank) {
    job.hosts[0].workers.push_back(
        {.rank = rank, .pid = 100 + rank, .output_log = std::to_string(rank), .error_log = "none"});
  }
  return job;
}

Readings waits(const std::vector<int>& percents) {
  Readings readings;
  for (int rank = 0; rank < std::ssize(percents); ++rank) {
    readings.by_process[rank] = {{.state = 'R', .operation_percent = percents[rank]}};
  }
  return readings;
}

std::vector<int> stragglers(JobView job, const Readings& readings, const Waits& sampled = {}) {
  observe(job, readings, sampled);
  std::vector<int> ranks;
  for (const ProcessView& worker : job.processes) {
    if (!worker.straggles.empty()) ranks.push_back(worker.rank.value_or(-1));
  }
  return ranks;
}

TEST_CASE("a straggler works while most others wait") {
  CHECK(stragglers(job_of(4), waits({90, 85, 3, 95})) == std::vector{2});
  CHECK(stragglers(job_of(2), waits({0, 80})) == std::vector{0});
  CHECK(stragglers(job_of(4), waits({90, 85, 70, 95})).empty());
  CHECK(stragglers(job_of(4), waits({20, 25, 0, 30})).empty());
  CHECK(stragglers(job_of(4), waits({0, 0, 0, 100})).empty());
}

TEST_CASE("a rank that only prints less is no straggler") {
  const Folder folder;
  const auto print_ago = [&](int rank, std::chrono::seconds age) {
    fs::last_write_time(folder.append(std::to_string(rank), "x"),
                        fs::file_time_type::clock::now() - age);
  };
  const JobView job = job_of(3, folder.path);
  print_ago(0, 1h);
  CHECK(stragglers(job, waits({0, 0, 0})).empty());
  print_ago(1, 1s);
  print_ago(2, 2s);
  CHECK(stragglers(job, waits({0, 0, 0})).empty());
}

TEST_CASE("sampled stacks and NCCL's counts mark a straggler too") {
  const WaitProfile waiting{"all_reduce", 90};
  const auto marked = [](const std::map<int, WaitProfile>& profiles) {
    return stragglers(job_of(3), waits({0, 0, 0}), {profiles});
  };
  CHECK(marked({{0, waiting}, {1, {}}, {2, waiting}}) == std::vector{1});
  CHECK(marked({{0, waiting}, {2, waiting}}).empty());
  CHECK(marked({{0, waiting}, {1, waiting}, {2, {.wait_percent = 90, .lags = true}}}) ==
        std::vector{2});
  CHECK(marked({{0, {}}, {1, {}}, {2, {.lags = true}}}).empty());
}

TEST_CASE("many jobs share one thread, and only those that have ended leave the index") {
  const Folder folder;
  ::setenv("XDG_STATE_HOME", folder.path.c_str(), 1);
  const auto threads = [] { return std::distance(fs::directory_iterator("/proc/self/task"), {}); };
  std::list<IndexRegistration> jobs;
  jobs.emplace_back(IndexEntry{"0", "logs"});
  const auto with_one = threads();
  for (int n = 1; n < 500; ++n) jobs.emplace_back(IndexEntry{std::to_string(n), "logs"});
  CHECK(threads() <= with_one);

  // As another process would, which finds the links of 250 queued jobs.
  const fs::path saved = folder.path / "saved";
  jobs.erase(std::next(jobs.begin(), 250), jobs.end());
  fs::copy(state_folder("jobs"), saved,
           fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  jobs.clear();
  fs::remove_all(state_folder("jobs"));
  fs::rename(saved, state_folder("jobs"));
  jobs.emplace_back(IndexEntry{"new", "logs"});
  jobs.clear();

  const std::vector<IndexEntry> index = read_index();
  CHECK(std::ranges::count_if(index, [](const IndexEntry& job) {
          return job.id != "new" && std::stoi(job.id) < 250;
        }) == 250);
  CHECK(index.size() <= 451);
  CHECK(index.back().id == "new");
  ::unsetenv("XDG_STATE_HOME");
}

TEST_CASE("closing messages are those after the last stop or restart, less warnings") {
  const auto closing = [](const std::string& log) {
    const Folder folder;
    folder.append(kLauncherLogFile, log);
    return closing_messages({{.sweep = JobStatus::Sweep{}}, folder.path});
  };
  const std::string warning = "platoon: warning: h1 does not answer\n";
  const std::string notice = "platoon: rank 0 on h1 failed; stopping the workers\n";
  const std::string report = "platoon: the job failed: rank 0\n  | stopping the workers\n";
  const std::string files = "platoon: it wrote files\n  in /copy\n";
  CHECK(closing("").empty());
  CHECK(closing(warning).empty());
  CHECK(closing(warning + notice + report + files) == report + files);
  CHECK(closing(notice + report + "platoon: restart 1 of 2\n" + files) == files);
  std::string many;
  for (int run = 0; run < 100; ++run) many += files;
  const std::string capped = closing(many + report);
  CHECK(capped.starts_with(many.substr(0, 5 * files.size()) + "platoon: and 95 more in "));
  CHECK(capped.ends_with("launcher.log\n" + report));
}

struct RecordedSweep : Folder {
  void note(const RunStatus& run) const { append(kRunsFile, to_json_line(run)); }

  JobView job{{.id = "abc", .name = "lr", .state = "running", .sweep = {{{"n"}}}}, path};
};

TEST_CASE_FIXTURE(RecordedSweep, "a sweep's runs are read as they change, whole lines only") {
  note({.number = 1, .state = "queued"});
  note({.number = 2, .state = "queued"});
  SweepView sweep(job);
  CHECK(sweep.counts() == RunCounts{{"queued", 2}});
  const std::string last = to_json_line({.number = 1, .state = "failed"});
  note({.number = 2, .state = "running"});
  note({.number = 1, .state = "running"});
  note({.number = 2, .state = "succeeded"});
  append(kRunsFile, "damaged\n" + last.substr(0, 20));
  CHECK(sweep.catch_up() == std::vector{1, 2});
  append(kRunsFile, last.substr(20));
  CHECK(sweep.catch_up() == std::vector{1});
  CHECK(sweep.counts() == RunCounts{{"failed", 1}, {"succeeded", 1}});
}

TEST_CASE_FIXTURE(RecordedSweep, "in a lost sweep, a run's own record knows better") {
  for (const int number : {1, 2, 3}) note({.number = number, .state = "queued"});
  note({.number = 2, .state = "running", .started_at = "2026"});
  fs::create_directory(path / run_folder(1));
  append(run_folder(1) + "/" + kRecordFile, to_json({.format_version = 1,
                                                     .id = "abc.1",
                                                     .state = "succeeded",
                                                     .outcome = JobStatus::Outcome{"2026", {0}}}));
  job.state = "lost";
  CHECK(SweepView(job).counts() == RunCounts{{"succeeded", 1}, {"lost", 2}});
  CHECK(view_of_run(job, run_numbered(path, 1).value()).state == "succeeded");
  CHECK(view_of_run(job, run_numbered(path, 2).value()).state == "lost");
}

TEST_CASE_FIXTURE(RecordedSweep, "a run is found by its own number or name, and not by a value") {
  note({.number = 1, .name = "a\"b", .values = {{"name", "c"}, {"x", "\"number\":12,"}}});
  note({.number = 12, .name = "c"});
  CHECK(run_numbered(path, 12).value().name == "c");
  CHECK_FALSE(run_numbered(path, 2));
  CHECK(runs_named(path, "a\"b").at(0).number == 1);
  CHECK(runs_named(path, "c").size() == 1);
}

TEST_CASE_FIXTURE(RecordedSweep, "a summary groups equal causes, and stays short") {
  for (int number = 1; number <= 1000; ++number) {
    const std::string line =
        number > 20 ? "out of memory at step " + std::to_string(number) : std::string(number, 'x');
    note({.number = number,
          .values = {{"n", "\033c"}},
          .state = "failed",
          .started_at = "2026",
          .cause = "rank 0 on h" + std::to_string(number % 4),
          .last_line = line});
  }
  const std::string summary = summarise(SweepView(job));
  CAPTURE(summary);
  CHECK(summary.find("run 21 (n=\\x1bc): rank 0 on h1\n    | out of memory") <
        summary.find("run 1 "));
  CHECK(summary.find("979 other runs failed in the same way: 22, 23") != std::string::npos);
  CHECK(summary.find("16 more runs failed in other ways") != std::string::npos);
  CHECK(std::ranges::count(summary, '\n') < 24);
}

TEST_CASE("the list hides no unfinished job, and a short screen keeps the one that runs") {
  std::vector<JobView> jobs(30, {{.name = "waits", .state = "queued", .waits_for = "a GPU"}});
  jobs.push_back({{.name = "runs", .state = "running", .program = "train\n"}});
  const std::string whole = as_table(jobs, {});
  CHECK(std::ranges::count(whole, '\n') == 62);
  CHECK(whole.ends_with("'train\\x0a'\n"));
  const std::string cut = as_table(jobs, {.lines = 7, .width = 30});
  CHECK(std::ranges::count(cut, '\n') == 7);
  CHECK(cut.find("running") != std::string::npos);
  CHECK(cut.ends_with(">\n... and 28 more\n"));
}

}  // namespace
}  // namespace platoon::launcher::watch
