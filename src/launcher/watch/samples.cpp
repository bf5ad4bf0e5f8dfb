#include "launcher/watch/samples.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "config/json.hpp"
#include "launcher/watch/job_status.hpp"
#include "launcher/watch/utc_time.hpp"

namespace platoon::launcher {
namespace {

constexpr int kSamplesVersion = 1;
// Stretches times ranks. Each takes about 22 bytes, in the file and in a report.
constexpr std::size_t kSampleCells = 1 << 17;
constexpr std::size_t kFewestStretches = 32;
constexpr std::size_t kMostStretches = 1024;
constexpr std::size_t kMostAwaited = 8;
constexpr std::size_t kLongestPlace = 200;
constexpr std::int64_t kLongestStretchMs = std::int64_t{1} << 40;
// Stretches of two attempts are merged only if they are this many times shorter than all others,
// so that a job which restarts thousands of times is bounded too.
constexpr std::int64_t kRestartPenalty = 16;

// Throws Json::exception if a field is missing or has the wrong type.
std::optional<Sample> sample_of(const config::Json& json) {
  const auto end = parse_utc(json.at("time"));
  if (json.at("format_version") != kSamplesVersion || !end) return std::nullopt;
  Sample sample{std::chrono::floor<std::chrono::milliseconds>(*end).count(), json.at("length_ms"),
                json.at("attempt")};
  if (sample.length_ms <= 0 || sample.length_ms > kLongestStretchMs) return std::nullopt;
  for (const SampleMetric& metric : kSampleMetrics) {
    if (!json.contains(metric.name)) continue;
    const config::Json& values = json[metric.name];
    sample.ranks.resize(std::max(sample.ranks.size(), values.size()));
    for (std::size_t rank = 0; rank < values.size(); ++rank) {
      if (!values.at(rank).is_null()) sample.ranks[rank].*metric.member = values[rank];
    }
  }
  for (const config::Json& one : json.value("awaited", config::Json::array())) {
    sample.awaited.push_back(
        {one.at("rank"), one.at("place"), one.at("waits_in"), one.at("percent")});
  }
  return sample;
}

Sample merged(const Sample& first, const Sample& second) {
  Sample both{second.end_ms,
              // The clock may have been set back between them.
              std::max(second.end_ms - first.start_ms(), first.length_ms + second.length_ms),
              second.attempt, first.ranks};
  const double share = static_cast<double>(first.length_ms) /
                       static_cast<double>(first.length_ms + second.length_ms);
  // Rounding halves to even keeps repeated merges from drifting upwards.
  const auto mean = [share](int early, int late) {
    return static_cast<int>(std::lrint(early * share + late * (1 - share)));
  };
  both.ranks.resize(std::max(first.ranks.size(), second.ranks.size()));
  for (std::size_t rank = 0; rank < second.ranks.size(); ++rank) {
    for (const SampleMetric& metric : kSampleMetrics) {
      int& value = both.ranks[rank].*metric.member;
      const int late = second.ranks[rank].*metric.member;
      const bool takes_higher = metric.keeps_peak || value < 0 || late < 0;
      value = takes_higher ? std::max(value, late) : mean(value, late);
    }
  }
  std::vector<Sample::Awaited> only_late = second.awaited;
  for (Sample::Awaited one : first.awaited) {
    const auto again = std::ranges::find_if(only_late, [&](const Sample::Awaited& late) {
      return late.rank == one.rank && late.place == one.place && late.waits_in == one.waits_in;
    });
    one.percent = mean(one.percent, again == only_late.end() ? 0 : again->percent);
    if (again != only_late.end()) only_late.erase(again);
    both.awaited.push_back(std::move(one));
  }
  for (Sample::Awaited& one : only_late) {
    one.percent = mean(0, one.percent);
    both.awaited.push_back(std::move(one));
  }
  limit_awaited(both);
  return both;
}

}  // namespace

std::string to_json_line(const Sample& sample) {
  using config::Json;
  Json json{{"format_version", kSamplesVersion},
            {"time", utc_text(std::chrono::milliseconds(sample.end_ms))},
            {"length_ms", sample.length_ms},
            {"attempt", sample.attempt}};
  for (const SampleMetric& metric : kSampleMetrics) {
    const auto is_known = [&](const Sample::Rank& rank) { return rank.*metric.member >= 0; };
    if (std::ranges::none_of(sample.ranks, is_known)) continue;
    Json& values = json[metric.name];
    for (const Sample::Rank& rank : sample.ranks)
      values.push_back(is_known(rank) ? Json(rank.*metric.member) : Json());
  }
  for (const Sample::Awaited& one : sample.awaited) {
    json["awaited"].push_back({{"rank", one.rank},
                               {"place", one.place},
                               {"waits_in", one.waits_in},
                               {"percent", one.percent}});
  }
  return config::to_text(json, -1);
}

std::vector<Sample> samples_recorded_in(const std::string& folder) {
  std::vector<Sample> samples;
  for (const std::string& line : nonblank_lines(read_record_file(folder, kSamplesFile))) {
    try {
      if (auto sample = sample_of(config::Json::parse(line))) samples.push_back(std::move(*sample));
    } catch (const config::Json::exception&) {
      // A crash or a full disk can cut a line short, and the other lines still count.
    }
  }
  return samples;
}

std::size_t sample_limit(const std::vector<Sample>& samples) {
  std::size_t ranks = 1;
  for (const Sample& sample : samples) ranks = std::max(ranks, sample.ranks.size());
  return std::clamp(kSampleCells / ranks, kFewestStretches, kMostStretches);
}

void merge_samples(std::vector<Sample>& samples, std::size_t count) {
  const auto cost = [&samples](std::size_t at) {
    const Sample& first = samples[at];
    const Sample& second = samples[at + 1];
    const std::int64_t length =
        std::max(second.end_ms - first.start_ms(), first.length_ms + second.length_ms);
    return first.attempt == second.attempt ? length : length * kRestartPenalty;
  };
  while (samples.size() > count) {
    std::size_t best = 0;
    for (std::size_t at = 1; at + 1 < samples.size(); ++at) {
      if (cost(at) < cost(best)) best = at;
    }
    samples[best] = merged(samples[best], samples[best + 1]);
    samples.erase(samples.begin() + static_cast<std::ptrdiff_t>(best) + 1);
  }
}

void limit_awaited(Sample& sample) {
  std::erase_if(sample.awaited, [](const Sample::Awaited& one) { return one.percent <= 0; });
  std::ranges::stable_sort(sample.awaited, std::greater(), &Sample::Awaited::percent);
  sample.awaited.resize(std::min(sample.awaited.size(), kMostAwaited));
  for (Sample::Awaited& one : sample.awaited) {
    one.place.resize(std::min(one.place.size(), kLongestPlace));
    one.waits_in.resize(std::min(one.waits_in.size(), kLongestPlace));
  }
}

}  // namespace platoon::launcher
