#pragma once

// Writes a job's samples.jsonl. When the stretches reach their limit, neighbours are merged and the
// file is replaced, so neither it nor this object grows with the job's length.

#include <cstdint>
#include <vector>

#include "launcher/job/logs/log_writer.hpp"
#include "launcher/watch/samples.hpp"

namespace platoon::launcher {

class SampleLog {
 public:
  // Makes no file. `folder` must outlive this.
  explicit SampleLog(LogFolder& folder) : folder_(folder) {}

  // Never throws. What cannot be written now is written with a later sample.
  void add(const Sample& sample);

 private:
  bool append_last();
  void rewrite();

  LogFolder& folder_;
  std::vector<Sample> samples_;
  std::int64_t file_bytes_ =
      -1;  // the size of a file that holds all earlier samples; -1: none does
};

// A SampleLog as the event loop may use it.
class SampleWriter {
 public:
  // `writer` must outlive this.
  explicit SampleWriter(LogWriter& writer) : writer_(writer) {}

  void add(const Sample& sample);

 private:
  LogWriter& writer_;
  std::shared_ptr<std::optional<SampleLog>> log_ = std::make_shared<std::optional<SampleLog>>();
};

}  // namespace platoon::launcher
