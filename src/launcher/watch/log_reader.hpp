#pragma once

// Prints a job's logs as the launcher printed them, and then what is added. It reads only files, so
// it works from any host that has the folder, and the job never waits for it.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/query.hpp"
#include "launcher/terminal/printer.hpp"
#include "launcher/watch/growing_file.hpp"
#include "launcher/watch/job_view.hpp"
#include "launcher/watch/json_log.hpp"
#include "launcher/watch/line_times.hpp"
#include "launcher/watch/tracked_folder.hpp"

namespace platoon::launcher::watch {

// The messages at the end of the launcher.log of a job or sweep that is over: its report, and what
// else Platoon had to say of its results. They come as they were printed.
std::string closing_messages(const JobView& job);

class LogReader {
 public:
  // Whether to print a rank's output. The controller has no rank.
  using Selection = std::function<bool(std::optional<int> rank)>;

  // Takes the attempt, the tail, --timestamps and --json from `query`. `job` must outlive the
  // reader, and may change meanwhile. A file that cannot be read gets a warning, and holds up no
  // other. `title` goes into each label and message, where several jobs share the printer.
  LogReader(const JobView& job, const config::Query& query, Selection selection, Printer& printer,
            std::string title = "");

  void print_news();
  // Ends unfinished lines.
  void finish();
  // Prints the launcher's last message that begins with `start`, unless its messages were printed.
  void print_report(const std::string& start);
  // The same for the closing messages.
  void print_closing_messages();

  // Whether a chosen attempt had been followed by another when `print_news` began.
  bool has_seen_end() const { return has_seen_end_; }
  // Whether a file could not be read, or every chosen log was gone.
  bool has_failed() const { return has_failed_; }
  // How long to wait before the next look.
  std::chrono::milliseconds interval() const;

 private:
  struct Stream {
    std::uint32_t id;
    std::string name;  // within the folder
    GrowingFile file;
    bool may_prompt;
    std::string key;  // in times.txt
    std::optional<JsonLog> json;
  };

  std::vector<StartEvent> read_starts();
  void open(std::vector<StartEvent> starts);
  void print_streams();
  void print_with_times(Stream& stream, std::string_view bytes);
  void end_line(Stream& stream);
  void print_messages(const std::string& messages);
  void warn_of_missing_logs();
  void tolerating_errors(const std::function<void()>& reading);
  std::string read_news(GrowingFile& file, const char* name);

  const JobView& job_;
  TrackedFolder folder_;
  config::Query query_;
  Selection selection_;
  std::optional<int> input_rank_;
  Printer& printer_;
  std::string title_;
  GrowingFile events_;
  std::string unfinished_event_;
  GrowingFile messages_;
  bool has_printed_messages_ = false;
  int attempt_;
  std::vector<Stream> streams_;                                // of that attempt
  std::set<std::pair<int, std::optional<int>>> known_starts_;  // by attempt and rank
  LineTimes times_;                                            // of `streams_`
  bool has_told_of_missing_times_ = false;
  std::set<std::string> warnings_;
  bool has_seen_end_ = false;
  bool has_failed_ = false;
};

}  // namespace platoon::launcher::watch
