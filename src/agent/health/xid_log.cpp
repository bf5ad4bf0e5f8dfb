#include "agent/health/xid_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"

namespace platoon::agent {
namespace {

// The kernel gives one record for each read, and EPIPE once where it has overwritten unread ones.
std::string read_records(const Fd& device) {
  constexpr std::size_t kMostBytes = std::size_t{32} << 20;
  std::string records;
  char record[8192];
  while (records.size() < kMostBytes) {
    const ssize_t got = ::read(device.get(), record, sizeof record);
    if (got < 0 && errno == EPIPE) continue;
    if (got <= 0) break;
    records.append(record, got);
  }
  return records;
}

}  // namespace

// A line has "NVRM: Xid (PCI:0000:3b:00): 79, ...". Old drivers leave "PCI:" out.
std::vector<link::Xid> xids_in(std::string_view log) {
  constexpr std::string_view kLead = "NVRM: Xid (";
  std::vector<link::Xid> xids;
  for (std::size_t at = log.find(kLead); at != log.npos; at = log.find(kLead)) {
    log.remove_prefix(at + kLead.size());
    std::string_view line = log.substr(0, log.find('\n'));
    if (line.starts_with("PCI:")) line.remove_prefix(4);
    const std::size_t end = line.find("): ");
    if (end == line.npos) continue;
    const link::Xid xid{to_lower(line.substr(0, std::min(end, line.find_first_of(". ")))),
                        static_cast<int>(leading_number(line.substr(end + 3)))};
    if (xid.number > 0 && std::ranges::count(xids, xid) == 0) xids.push_back(xid);
  }
  return xids;
}

void XidLog::skip_to_end() {
  since_ms_ = link::unix_milliseconds();
  if (!device_) device_ = Fd(::open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (device_ && ::lseek(device_.get(), 0, SEEK_END) < 0) device_.close();
}

void XidLog::read(const Hardware& hardware,
                  const std::function<void(std::vector<link::Xid>)>& on_done) {
  if (device_) return on_done(xids_in(read_records(device_)));
  if (!since_ms_ || hardware.cards(Card::nvidia).empty()) return on_done({});
  const std::optional<std::string> journal = hardware.find_tool("journalctl");
  if (!journal) return on_done({});
  const std::int64_t since = *std::exchange(since_ms_, link::unix_milliseconds());
  const std::string time =
      std::to_string(since / 1000) + "." + std::to_string(1000 + since % 1000).substr(1);
  hardware.run(*journal, {{"--dmesg", "--quiet", "--no-pager", "--output=cat", "--since=@" + time}},
               [on_done](const ToolAnswers& answers) { on_done(xids_in(answers[0].output)); });
}

}  // namespace platoon::agent
