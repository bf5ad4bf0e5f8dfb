#include "base/text.hpp"
#include "fuzz/targets.hpp"
#include "launcher/job/report/hints.hpp"
#include "launcher/job/report/printed_error.hpp"
#include "launcher/terminal/bar_rows.hpp"
#include "launcher/terminal/line_splitter.hpp"

namespace platoon::fuzz {
namespace {

std::string lines_of(std::string_view bytes, std::size_t piece) {
  launcher::LineSplitter splitter("> ");
  std::string lines;
  for (std::size_t at = 0; at < bytes.size(); at += piece) {
    lines += splitter.feed(bytes.substr(at, piece));
  }
  return lines + splitter.finish();
}

// Previews add redraws, and change no line that stays on the screen.
std::string last_drawn(std::string_view bytes, bool previews) {
  launcher::LineSplitter splitter("> ");
  std::string lines;
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    lines += splitter.feed(bytes.substr(at, 3));
    if (previews) lines += splitter.preview();
  }
  std::string kept;
  for (const std::string& line : split(lines + splitter.finish(), '\n')) {
    const std::string_view drawn(line.data(), line.size() - (line.ends_with('\r') ? 1 : 0));
    kept.append(drawn.substr(drawn.rfind('\r') + 1)).push_back('\n');
  }
  return kept;
}

// A worker can print anything, and the report of its failure must still appear.
void run_output(std::string_view input) {
  require(lines_of(input, 3) == lines_of(input, input.size()));
  require(last_drawn(input, true) == last_drawn(input, false));
  launcher::BarRows rows;
  require(rows.feed(input).find('\r') == std::string::npos);
  require(rows.finish().find('\r') == std::string::npos);
  if (const auto error = launcher::find_error(input)) require(error->position < input.size());
  require(launcher::lines_to_quote(input).size() <= 24);
  const launcher::Roster roster{
      .names = {"h1"}, .hosts = {{.workers = 1}}, .processes = {{.device = "cpu0"}}};
  launcher::hints_for(roster, roster.worker(0), input);
}

std::vector<std::string> output_examples() {
  const std::string traceback =
      "[rank0]: Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n";
  return {"10%\r20%\n\r1%\033[A\r\n" + traceback + "ModuleNotFoundError: No module named 'x'\n\n" +
              "During handling of the above exception, another exception occurred:\n\n" +
              traceback + "OSError: libx.so: cannot open shared object file\n",
          "terminate called\n  what(): Connection reset by peer\n"};
}

}  // namespace

Target output_target() { return {run_output, output_examples}; }

}  // namespace platoon::fuzz
