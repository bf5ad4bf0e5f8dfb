#include "launcher/queue/linger_client.hpp"

#include "config/hosts/host_list.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {
namespace {

Problem keeping_process_ended() {
  return {Problem::Code::link_lost,
          "platoon-queue, which kept its connection for --linger, has ended",
          "launch the job again"};
}

}  // namespace

LingerClient::LingerClient(EventLoop& loop, Console& console, Fd socket)
    : console_(console),
      socket_(
          loop, std::move(socket), [this](const ToBorrower& message, Fd) { receive(message); },
          [this] {
            has_queue_ended_ = true;
            if (has_question_) console_.withdraw_question();
            links_.end_all(keeping_process_ended());
          }) {}

LingerClient::~LingerClient() {
  if (!has_question_) return;
  console_.withdraw_question();
  console_.forget_question();
}

Connector::Carrier LingerClient::carrier(bool is_for_workers) {
  return [this, is_for_workers](const config::Host& host, Fd socket, Transport::OnEnd on_end) {
    if (has_queue_ended_) throw ProblemError(keeping_process_ended());
    auto [number, transport] = links_.add("", std::move(on_end));
    socket_.send(OpenLink{number, config::identity(host), is_for_workers}, socket.get());
    return std::move(transport);
  };
}

void LingerClient::receive(const ToBorrower& message) {
  if (const auto* said = std::get_if<Say>(&message)) return console_.show(*said);
  if (const auto* question = std::get_if<Question>(&message)) {
    has_question_ = true;
    return console_.ask(*question, [this](const TypedAnswer& answer) {
      has_question_ = false;
      socket_.send(answer);
    });
  }
  if (const auto* reached = std::get_if<HostReached>(&message))
    links_.note_login(reached->number, reached->connection);
  if (const auto* ended = std::get_if<CarriedLinkEnded>(&message)) links_.end(*ended);
  if (has_question_ && std::holds_alternative<QuestionWithdrawn>(message))
    console_.withdraw_question();
}

}  // namespace platoon::launcher
