#include "launcher/queue/carried_links.hpp"

namespace platoon::launcher {

class CarriedLinks::QueueTransport final : public Transport {
 public:
  explicit QueueTransport(std::shared_ptr<Link> link) : link_(std::move(link)) {}

  std::string name() const override { return link_->connection; }
  bool awaits_login() const override { return link_->connection.empty(); }

 private:
  std::shared_ptr<Link> link_;
};

std::pair<int, std::unique_ptr<Transport>> CarriedLinks::add(std::string connection,
                                                             Transport::OnEnd on_end) {
  const auto link = std::make_shared<Link>(Link{std::move(connection), std::move(on_end)});
  links_[++last_number_] = link;
  return {last_number_, std::make_unique<QueueTransport>(link)};
}

void CarriedLinks::note_login(int number, const std::string& connection) {
  if (const std::shared_ptr<Link> link = links_[number].lock()) link->connection = connection;
}

void CarriedLinks::end(const CarriedLinkEnded& ended) {
  const auto entry = links_.extract(ended.number);
  if (const std::shared_ptr<Link> link = entry ? entry.mapped().lock() : nullptr)
    link->on_end(ended.problem);
}

void CarriedLinks::end_all(const Problem& problem) {
  for (const auto& [number, entry] : std::exchange(links_, {})) {
    if (const std::shared_ptr<Link> link = entry.lock()) link->on_end(problem);
  }
}

}  // namespace platoon::launcher
