#include "launcher/terminal/console.hpp"

#include <unistd.h>

#include <csignal>

#include "base/wire.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kCongestedBytes = std::size_t{1} << 20;
// Above what the workers can have under way when the console becomes congested.
constexpr std::size_t kFullBytes = std::size_t{20} << 20;

}  // namespace

Console::Console(EventLoop& loop, Fd front_end)
    : loop_(loop),
      channel_(loop, duplicate(front_end.get()), duplicate(front_end.get()),
               {.on_frame =
                    [this](std::string_view frame) {
                      std::visit([this](const auto& body) { receive(body); },
                                 wire::decode<ToJob>(frame));
                    },
                .on_end = [this](const std::string&) { lose_front_end(); },
                .on_flushed = [this] { caught_up(); }}),
      answer_timer_(loop),
      flush_timer_(loop) {
  // The terminal cannot signal this process, but `kill` and a shutdown can.
  loop.on_signal(SIGTERM, [this] { receive(Signalled{SIGTERM}); });
}

void Console::say(const std::string& text) {
  const Say message = platoon_message(text);
  if (on_say_) on_say_(message.text);
  show(message);
}

void Console::inform(const std::string& text) {
  if (!is_quiet_) show(platoon_message(text));
}

void Console::show(const ToFrontEnd& message) {
  if (is_quiet_ && std::holds_alternative<StatusLine>(message)) return;
  channel_.send(wire::encode(message));
}

void Console::detach(const std::string& job_id) {
  if (std::exchange(is_detached_, true)) return;
  for (const int passed : {SIGINT, SIGUSR1, SIGUSR2}) {
    loop_.on_signal(passed, [this, passed] { receive(Signalled{passed}); });
  }
  show(Detached{job_id});
}

void Console::lose_front_end() {
  is_detached_ ? receive(TypedAnswer{}) : receive(Signalled{SIGHUP});
  caught_up();
}

void Console::ask(const Question& question, std::function<void(const TypedAnswer&)> on_answer) {
  on_answer_ = std::move(on_answer);
  ++questions_;
  if (!is_detached_) return show(question);
  answer_timer_.start({}, [this] { receive(TypedAnswer{}); });
}

// Should the front end have gone, whoever has adopted this process ignores the signal.
void Console::withdraw_question() const {
  if (on_withdrawal) return on_withdrawal();
  if (!is_detached_) ::sigqueue(::getppid(), kWithdrawalSignal, {.sival_int = questions_});
}

void Console::receive(const TypedAnswer& answer) {
  if (on_answer_) std::exchange(on_answer_, nullptr)(answer);
}

void Console::receive(const link::Input& input) {
  if (listeners_.on_input) listeners_.on_input(input.bytes);
}

bool Console::congested() const { return channel_.unsent_bytes() > kCongestedBytes; }

bool Console::is_full() const { return channel_.unsent_bytes() > kFullBytes; }

void Console::receive(const Signalled& signalled) {
  if (!is_for_workers(signalled.signal)) {
    signalled_ = true;
    if (flushing_) loop_.stop();
  }
  if (listeners_.on_signal) listeners_.on_signal(signalled);
}

void Console::caught_up() {
  if (flushing_) loop_.stop();
  if (listeners_.on_caught_up) listeners_.on_caught_up();
}

void Console::flush() {
  if (channel_.unsent_bytes() == 0) return;
  flushing_ = true;
  if (signalled_ || stop_signal_ != 0)
    flush_timer_.start(std::chrono::seconds(1), [this] { loop_.stop(); });
  loop_.run();
}

}  // namespace platoon::launcher
