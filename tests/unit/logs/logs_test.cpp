// Tests the files that a job keeps beside its logs: samples.jsonl and times.txt.

#include <algorithm>
#include <filesystem>
#include <fstream>

#include <doctest/doctest.h>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "launcher/job/logs/sample_log.hpp"
#include "launcher/job/logs/time_log.hpp"
#include "launcher/watch/line_times.hpp"

namespace platoon::launcher {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kStartMs = 1'800'000'000'000;
constexpr std::int64_t kMinuteMs = 60'000;

struct ScratchJob {
  ScratchJob() = default;
  ScratchJob(const ScratchJob&) = delete;
  ~ScratchJob() { fs::remove_all(path); }

  void append(const char* name, const std::string& text) const {
    std::ofstream(path / name, std::ios::app) << text;
  }
  std::vector<Sample> samples() const { return samples_recorded_in(path); }

  // Prints `bytes` to the log as the stream's mark number `count`.
  void print(int count, std::time_t time, const std::string& bytes) const {
    append("log", "");
    const auto offset = static_cast<std::int64_t>(fs::file_size(path / "log"));
    append(kTimesFile, to_line("0.out", mark_of(count, time, offset, bytes)));
    append("log", bytes);
  }

  // The log from `offset` on, with the time or a question mark before each part.
  std::string with_times(int offset = 0) const {
    watch::LineTimes times;
    times.add("0.out", offset);
    times.catch_up(path / kTimesFile);
    std::string text;
    times.split("0.out", path / "log", offset, read_file(path / "log", 1000).substr(offset),
                [&text](std::optional<std::time_t> time, std::string_view part) {
                  text += (time ? std::to_string(*time) : "?") + ":" + std::string(part);
                });
    return text;
  }

  fs::path path = fs::temp_directory_path() / ("platoon-logs-test-" + random_id(12));
  LogFolder folder{path};
};

Sample minute(int number, int ranks = 2, int attempt = 0) {
  return {kStartMs + (number + 1) * kMinuteMs, kMinuteMs, attempt,
          std::vector<Sample::Rank>(ranks, {.cpu_percent = 100, .memory_mib = 2000})};
}

TEST_CASE("samples are read back as they were added, and there is no file before the first") {
  ScratchJob job;
  SampleLog log(job.folder);
  CHECK(fs::is_empty(job.path));
  Sample sample = minute(0);
  sample.ranks[1].gpu_percent = 7;
  sample.awaited = {{1, "load (data.py:8)", "all_reduce (train.py:41)", 100}};
  log.add(sample);
  log.add(minute(1));
  const std::vector<Sample> read = job.samples();
  REQUIRE(read.size() == 2);
  CHECK(read[0].start_ms() == kStartMs);
  CHECK(read[0].ranks[0].gpu_percent == -1);
  CHECK(read[0].ranks[1].gpu_percent == 7);
  CHECK(to_json_line(read[0]) == to_json_line(sample));
}

TEST_CASE("merging weighs by time, keeps the peak of memory, and adds up the waits") {
  std::vector<Sample> samples{
      {1000, 1000, 0, {{100, 50, -1, 9, 0}}, {{3, "a", "b", 100}}},
      {4000, 3000, 0, {{20, 10, 40, 11, 100}}, {{3, "a", "b", 20}, {4, "c", "b", 100}}}};
  merge_samples(samples, 1);
  const Sample expected{
      4000, 4000, 0, {{40, 50, 40, 11, 75}}, {{4, "c", "b", 75}, {3, "a", "b", 40}}};
  CHECK(to_json_line(samples.at(0)) == to_json_line(expected));
}

TEST_CASE("a long job's samples stay within the limit, and cover all of its time evenly") {
  constexpr int kMinutes = 4000;
  ScratchJob job;
  SampleLog log(job.folder);
  for (int number = 0; number < kMinutes; ++number) {
    Sample sample = minute(number, 2, number < 1001 ? 0 : 1);
    sample.ranks[0].wait_percent = number % 4 == 0 ? 100 : 0;
    log.add(sample);
  }
  const std::vector<Sample> samples = job.samples();
  CHECK(samples.size() <= sample_limit(samples));
  CHECK(samples.size() >= sample_limit(samples) / 2);
  std::int64_t reached = kStartMs;
  std::int64_t waited = 0;
  for (const Sample& sample : samples) {
    REQUIRE(sample.start_ms() == reached);
    REQUIRE(sample.length_ms <= 16 * kMinuteMs);
    reached = sample.end_ms;
    waited += sample.ranks[0].wait_percent * sample.length_ms;
  }
  CHECK(reached == kStartMs + kMinutes * kMinuteMs);
  CHECK(waited / (kMinutes * kMinuteMs / 10) == doctest::Approx(250).epsilon(0.02));
  CHECK(std::ranges::find(samples, 1, &Sample::attempt)->start_ms() == kStartMs + 1001 * kMinuteMs);
}

TEST_CASE("many ranks get fewer stretches, even if each sample is of another attempt") {
  ScratchJob job;
  SampleLog log(job.folder);
  for (int number = 0; number < 50; ++number) log.add(minute(number, 4096, number));
  CHECK(job.samples().size() <= 32);
  CHECK(job.samples().front().start_ms() == kStartMs);
}

TEST_CASE("a samples file that is removed, cut or blocked is whole again at the next sample") {
  ScratchJob job;
  SampleLog log(job.folder);
  log.add(minute(0));
  fs::remove(job.path / kSamplesFile);
  log.add(minute(1));
  CHECK(job.samples().size() == 2);
  fs::resize_file(job.path / kSamplesFile, 10);
  log.add(minute(2));
  CHECK(job.samples().size() == 3);
  fs::remove(job.path / kSamplesFile);
  fs::create_directory(job.path / kSamplesFile);
  log.add(minute(3));
  fs::remove(job.path / kSamplesFile);
  log.add(minute(4));
  CHECK(job.samples().size() == 5);
}

TEST_CASE("a requeued job keeps the earlier samples, less damaged lines and later formats") {
  ScratchJob job;
  std::string later = to_json_line(minute(1));
  later.replace(later.find(":1,"), 3, ":2,");
  job.append(kSamplesFile,
             "[1]\n" + to_json_line(minute(0)) + later + R"({"format_version":1,"ti)");
  SampleLog(job.folder).add(minute(2));
  REQUIRE(job.samples().size() == 2);
  CHECK(job.samples()[0].start_ms() == kStartMs);
}

TEST_CASE("each part of a log gets the time of its mark, or none") {
  const ScratchJob job;
  job.print(0, 10, "a\nb\n");
  job.print(1, 20, "c\nd\n");
  job.print(2, 30, "e\n");
  CHECK(job.with_times() == "10:a\nb\n20:c\nd\n30:e\n");
  CHECK(job.with_times(6) == "20:d\n30:e\n");
  SUBCASE("a mark has come before its bytes") {
    job.append(kTimesFile, to_line("0.out", mark_of(3, 40, 10, "f\n")));
    CHECK(job.with_times(8) == "30:e\n");
  }
  SUBCASE("a mark was lost") {
    job.append("log", "f\n");
    job.print(4, 50, "g\n");
    CHECK(job.with_times(4) == "20:c\nd\n?:e\nf\n50:g\n");
  }
  SUBCASE("the log was emptied, and has the same lines again") {
    fs::resize_file(job.path / "log", 0);
    job.print(4, 50, "a\nb\n");
    job.append("log", "c\nd\n");
    CHECK(job.with_times() == "50:a\nb\nc\nd\n");
  }
  SUBCASE("a line was deleted") {
    fs::resize_file(job.path / "log", 0);
    job.append("log", "a\nb\nc\ne\n");
    CHECK(job.with_times() == "?:a\nb\n?:c\ne\n");
  }
}

TEST_CASE("a stream gets one mark a second, however often it is written") {
  ScratchJob job;
  TimeLog times(job.folder, 0);
  OutputLog log(job.folder, "log");
  log.call_before_writes(times.marker_for("0.out"));
  CHECK(!fs::exists(job.path / kTimesFile));
  const std::time_t start = std::time(nullptr);
  for (int line = 0; line < 400; ++line) log.write("a\n");
  const std::time_t seconds = std::time(nullptr) - start + 2;
  CHECK(std::ssize(nonblank_lines(read_file(job.path / kTimesFile, 1 << 20))) <= seconds);
  CHECK(job.with_times().find('?') == std::string::npos);
}

}  // namespace
}  // namespace platoon::launcher
