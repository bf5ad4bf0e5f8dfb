#include "launcher/hosts/transports/prompts.hpp"

#include <poll.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/installation.hpp"
#include "launcher/terminal/console.hpp"
#include "launcher/terminal/tty.hpp"

namespace platoon::launcher {
namespace {

std::string hint_of(const HelperCall& call) {
  return value_of(call.environment, "SSH_ASKPASS_PROMPT");
}

// ssh does not say which answers are secret, so the question about a host key is known by its text.
bool is_about_host_key(const std::string& text) {
  return text.find("continue connecting (yes/no") != std::string::npos ||
         text.starts_with("Please type 'yes'");
}

// Only answers to ssh's own questions are reused. A server's question may ask for a one-time code.
bool may_remember(const std::string& text) {
  return !text.starts_with('(') &&
         (text.starts_with("Enter passphrase for key") || text.ends_with("'s password: ") ||
          text.starts_with("The authenticity of host"));
}

bool has_left(const HelperCall& call) {
  pollfd connection{call.connection.get(), POLLRDHUP, 0};
  return ::poll(&connection, 1, 0) > 0;
}

}  // namespace

Prompts::Prompts(EventLoop& loop, Console& console, Callback on_closed)
    : loop_(loop), console_(console), on_closed_(std::move(on_closed)) {}

Prompts::~Prompts() { console_.forget_question(); }

bool Prompts::can_ask() const { return !is_silenced() && console_.can_ask; }

bool Prompts::direct_here(Environment& environment) {
  if (!can_ask()) return false;
  if (!socket_) socket_.emplace(loop_, [this](HelperCall call) { take(std::move(call)); });
  socket_->announce_in(environment);
  environment["SSH_ASKPASS"] = own_path();
  environment["SSH_ASKPASS_REQUIRE"] = "force";
  return true;
}

void Prompts::stop() {
  is_stopped_ = true;
  remembered_.clear();
}

std::shared_ptr<void> Prompts::allow() {
  ++allowances_;
  return {this, [this](void*) {
            --allowances_;
            if (is_silenced()) remembered_.clear();
          }};
}

void Prompts::take(HelperCall call) {
  if (call.arguments.size() != 1 || is_silenced()) return;
  // A notice, such as to touch a security key.
  if (hint_of(call) == "none") return console_.say(printable_lines(call.arguments[0]));
  waiting_.push_back(std::move(call));
  if (waiting_.size() == 1) serve();
}

void Prompts::serve() {
  while (!waiting_.empty()) {
    const HelperCall& call = waiting_.front();
    const std::string& text = call.arguments[0];
    const auto known = remembered_.find(text);
    if (has_left(call)) {
      waiting_.pop_front();
    } else if (known != remembered_.end() && !known->second.given_to.contains(call.caller)) {
      // An ssh that asks a second time has found the answer wrong.
      reply({true, known->second.answer});
    } else {
      const bool is_consent = hint_of(call) == "confirm";
      // A server can supply part of a question.
      const Question question{printable_lines(text) + (is_consent ? " (yes/no) " : ""),
                              !is_consent && !is_about_host_key(text)};
      watch_asker();
      return console_.ask(question, [this, text](const TypedAnswer& answer) {
        watch_timer_.cancel();
        remembered_.erase(text);
        if (answer.is_given && may_remember(text)) remembered_[text] = {answer.text};
        reply(answer);
        serve();
      });
    }
  }
  on_closed_();
}

// A question holds up all output, so it must not outlast its login.
void Prompts::watch_asker() {
  constexpr std::chrono::milliseconds kInterval{100};
  watch_timer_.start(kInterval, [this] {
    const HelperCall& call = waiting_.front();
    has_left(call) || is_silenced() ? console_.withdraw_question() : watch_asker();
  });
}

void Prompts::reply(const TypedAnswer& answer) {
  const HelperCall call = std::move(waiting_.front());
  waiting_.pop_front();
  if (!answer.is_given) return;
  const auto known = remembered_.find(call.arguments[0]);
  if (known != remembered_.end()) known->second.given_to.insert(call.caller);
  // To a request for consent, ssh would take an empty line for yes.
  if (answer.text.empty() && hint_of(call) == "confirm") return;
  write_all(call.output.get(), answer.text + "\n");
  call.succeed();
}

}  // namespace platoon::launcher
