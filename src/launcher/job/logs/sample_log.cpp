#include "launcher/job/logs/sample_log.hpp"

#include <unistd.h>

#include <system_error>

namespace platoon::launcher {

void SampleLog::add(const Sample& sample) {
  if (sample.length_ms <= 0) return;
  // A job that Slurm has requeued finds the samples of its earlier process.
  if (samples_.empty()) samples_ = samples_recorded_in(folder_.path());
  limit_awaited(samples_.emplace_back(sample));
  if (const std::size_t limit = sample_limit(samples_); samples_.size() > limit) {
    merge_samples(samples_, limit * 3 / 4);
    file_bytes_ = -1;
  }
  try {
    if (!append_last()) rewrite();
  } catch (const std::system_error&) {
    // The job's other logs warn of a folder that cannot be written.
    file_bytes_ = -1;
  }
}

// Fails too if the file has been removed, cut or changed.
bool SampleLog::append_last() {
  if (file_bytes_ < 0) return false;
  const Fd file = folder_.open_log(kSamplesFile);
  const std::string line = to_json_line(samples_.back());
  if (::lseek(file.get(), 0, SEEK_END) != file_bytes_ || !write_all(file.get(), line)) return false;
  file_bytes_ += std::ssize(line);
  return true;
}

void SampleLog::rewrite() {
  std::string text;
  for (const Sample& sample : samples_) text += to_json_line(sample);
  folder_.replace_file(kSamplesFile, text);
  file_bytes_ = std::ssize(text);
}

void SampleWriter::add(const Sample& sample) {
  writer_.post_record(
      [log = log_, sample](LogFolder& folder) {
        (log->has_value() ? **log : log->emplace(folder)).add(sample);
      },
      sample.ranks.size() * sizeof(Sample::Rank));
}

}  // namespace platoon::launcher
