#include "launcher/hosts/transports/libssh2_session.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <stdexcept>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/hosts/transports/libssh2_keys.hpp"
#include "launcher/hosts/transports/ssh_advice.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kKeptErrorBytes = 4096;
constexpr int kWriteAgainMs = 10;

// Its message takes the place of ssh's error stream.
class ConnectionFailed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The launcher has closed its end of the link.
class LinkClosed : public std::exception {};

class Libssh2Session {
 public:
  Libssh2Session(const PlainLogin& login, int link) : login_(login), link_(link) {}
  Libssh2Session(const Libssh2Session&) = delete;

  ~Libssh2Session() {
    // Nothing here waits, since the session is non-blocking.
    if (greeted_) libssh2_session_disconnect(session_, "done");
    ::shutdown(server_.get(), SHUT_RDWR);
    libssh2_session_free(session_);
  }

  Libssh2Result log_in_and_run(const char* command) {
    try {
      if (!log_in()) return {.is_unfit = is_unfit_, .files_to_look_up = files_to_look_up_};
      is_logged_in_ = true;
      return {run(command)};
    } catch (const LinkClosed&) {
      // After a login, ssh would pass the end of its input on, and report the command's exit.
      return {ToolResult{.status = {.code = is_logged_in_ ? 0 : kSshFailed}, .error = errors_}};
    }
  }

 private:
  bool log_in() {
    const UserKeys keys(session_, login_);
    if (keys.list().empty() || !greet_known_host()) return false;
    bool are_all_refused = keys.is_complete();
    for (const UserKeys::Key& key : keys.list()) {
      const ssize_t result = complete([&] { return keys.log_in_with(key); });
      if (result == 0) return true;
      are_all_refused &= result == LIBSSH2_ERROR_AUTHENTICATION_FAILED;
    }
    if (are_all_refused) fail_unless_ssh_has_more();
    return false;
  }

  // ssh would offer the same keys, so without another method it would only add a failed login.
  void fail_unless_ssh_has_more() {
    const char* offered = nullptr;
    complete([&] {
      offered = libssh2_userauth_list(session_, login_.user.c_str(), login_.user.size());
      return offered != nullptr ? 0 : libssh2_session_last_errno(session_);
    });
    if (offered == nullptr) return;
    for (const std::string& method : split(offered, ',')) {
      const bool asks = method == "password" || method == "keyboard-interactive";
      if (asks ? login_.may_ask_password
               : method.starts_with("gssapi") && login_.may_use_kerberos) {
        return;
      }
    }
    throw ConnectionFailed(
        fmt::format("{}@{}: Permission denied ({}).", login_.user, login_.host_name, offered));
  }

  ToolResult run(const char* command) {
    require(complete([&] {
      channel_ = libssh2_channel_open_session(session_);
      return channel_ != nullptr ? 0 : libssh2_session_last_errno(session_);
    }));
    require(complete([&] { return libssh2_channel_exec(channel_, command); }));
    while (libssh2_channel_eof(channel_) == 0) {
      // Any call may take in packets meant for another, so the output is read last before a wait.
      const bool sent = send_input();
      const bool got_errors = receive_errors();
      if (!receive_output() && !sent && !got_errors) {
        // Those reads may have taken in what the input waits for: room, or a key exchange's end.
        wait(POLLIN, input_.empty() && !input_ended_ ? POLLIN : 0,
             input_.empty() ? -1 : kWriteAgainMs);
      }
    }
    complete([&] { return libssh2_channel_wait_closed(channel_); });
    return {.status = {.code = libssh2_channel_get_exit_status(channel_)}, .error = errors_};
  }

  // libssh2 keeps the algorithms that it supports, in the user's order.
  bool choose_algorithms(const std::string& host_key_algorithms) {
    const std::pair<int, const std::string&> choices[] = {
        {LIBSSH2_METHOD_KEX, login_.key_exchanges}, {LIBSSH2_METHOD_HOSTKEY, host_key_algorithms},
        {LIBSSH2_METHOD_CRYPT_CS, login_.ciphers},  {LIBSSH2_METHOD_CRYPT_SC, login_.ciphers},
        {LIBSSH2_METHOD_MAC_CS, login_.macs},       {LIBSSH2_METHOD_MAC_SC, login_.macs}};
    return std::all_of(std::begin(choices), std::end(choices), [&](const auto& choice) {
      return libssh2_session_method_pref(session_, choice.first, choice.second.c_str()) == 0;
    });
  }

  void connect() {
    const addrinfo wanted{.ai_family = login_.address_family == "inet"    ? AF_INET
                                       : login_.address_family == "inet6" ? AF_INET6
                                                                          : AF_UNSPEC,
                          .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    const int lookup =
        ::getaddrinfo(login_.host_name.c_str(), login_.port.c_str(), &wanted, &found);
    if (lookup != 0) {
      throw ConnectionFailed(
          fmt::format("cannot find the address of {}: {}", login_.host_name, gai_strerror(lookup)));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, ::freeaddrinfo);
    int error = 0;
    for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
      error = connect_to(*address);
      if (error == 0) return;
    }
    throw ConnectionFailed(fmt::format("cannot connect to {} port {}: {}", login_.host_name,
                                       login_.port, std::strerror(error)));
  }

  void turn_on(int tcp_option) {
    const int on = 1;
    ::setsockopt(server_.get(), IPPROTO_TCP, tcp_option, &on, sizeof on);
  }

  // Returns an errno value.
  int connect_to(const addrinfo& address) {
    server_ = Fd(::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!server_) return errno;
    // The login is many small messages, each of which would otherwise wait for an acknowledgement.
    turn_on(TCP_NODELAY);
    if (::connect(server_.get(), address.ai_addr, address.ai_addrlen) == 0) return 0;
    if (errno != EINPROGRESS) return errno;
    const int timeout_s = login_.connect_timeout_s.value_or(0);
    if (!wait(POLLOUT, 0, timeout_s > 0 ? timeout_s * 1000 : -1)) return ETIMEDOUT;
    int error = 0;
    socklen_t size = sizeof error;
    ::getsockopt(server_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    return error;
  }

  // The known_hosts entries are freed on return, or the launcher would hold a copy for each host.
  bool greet_known_host() {
    const KnownHost known(session_, login_);
    files_to_look_up_ = known.files_to_look_up();
    if (!files_to_look_up_.empty()) return false;
    const std::string known_types = known.key_algorithms(login_);
    if (known_types.empty() || !choose_algorithms(known_types)) return false;
    connect();
    libssh2_session_set_blocking(session_, 0);
    greeted_ = complete([&] { return libssh2_session_handshake(session_, server_.get()); }) == 0;
    // A busy server hangs up before its banner, which says nothing about the next try.
    is_unfit_ = greeted_ || libssh2_session_last_errno(session_) == LIBSSH2_ERROR_KEX_FAILURE ||
                libssh2_session_last_errno(session_) == LIBSSH2_ERROR_KEY_EXCHANGE_FAILURE;
    if (!greeted_) return false;
    std::size_t size = 0;
    const char* key = libssh2_session_hostkey(session_, &size, nullptr);
    return key != nullptr && known.has_key({key, size});
  }

  // This and the two receive functions return whether any data moved.
  bool send_input() {
    if (input_.empty() && !input_ended_) {
      const ssize_t count = ::recv(link_, buffer_, sizeof buffer_, MSG_DONTWAIT);
      if (count > 0) input_.assign(buffer_, count);
      input_ended_ = count == 0;
      if (input_ended_) require(finish_packet([&] { return libssh2_channel_send_eof(channel_); }));
    }
    if (input_.empty()) return false;
    const ssize_t sent = require(finish_packet(
        [&] { return libssh2_channel_write(channel_, input_.data(), input_.size()); }));
    if (sent > 0) input_.erase(0, sent);
    return sent > 0;
  }

  bool receive_errors() {
    const ssize_t count = read_stream(SSH_EXTENDED_DATA_STDERR);
    if (count <= 0) return false;
    errors_.append(buffer_, count);
    errors_.erase(0, errors_.size() - std::min(errors_.size(), kKeptErrorBytes));
    return true;
  }

  bool receive_output() {
    const ssize_t count = read_stream(0);
    if (count > 0 && !write_all(link_, {buffer_, static_cast<std::size_t>(count)})) {
      throw LinkClosed();
    }
    return count >= 0;
  }

  ssize_t read_stream(int stream) {
    return require(finish_packet(
        [&] { return libssh2_channel_read_ex(channel_, stream, buffer_, sizeof buffer_); }));
  }

  // A call that has sent half a packet must be repeated before any other is made.
  ssize_t finish_packet(const std::function<ssize_t()>& call) {
    ssize_t result = 0;
    while ((result = call()) == LIBSSH2_ERROR_EAGAIN &&
           (libssh2_session_block_directions(session_) & LIBSSH2_SESSION_BLOCK_OUTBOUND) != 0) {
      wait(POLLOUT, 0, -1);
    }
    return result;
  }

  ssize_t complete(const std::function<ssize_t()>& call) {
    ssize_t result = 0;
    while ((result = finish_packet(call)) == LIBSSH2_ERROR_EAGAIN) {
      // Until the command runs, sshd holds a small packet back for the last one's acknowledgement,
      // which this end would delay for 40 ms.
      turn_on(TCP_QUICKACK);
      wait(POLLIN, 0, -1);
    }
    return result;
  }

  ssize_t require(ssize_t result) {
    if (result >= 0 || result == LIBSSH2_ERROR_EAGAIN) return result;
    char* reason = nullptr;
    libssh2_session_last_error(session_, &reason, nullptr, 0);
    throw ConnectionFailed(fmt::format("the SSH connection was lost ({})", reason));
  }

  // False if the time ran out.
  bool wait(short from_server, short from_link, int timeout_ms) {
    pollfd watched[] = {{server_.get(), from_server, 0}, {link_, from_link, 0}};
    const auto ready = TEMP_FAILURE_RETRY(::poll(watched, 2, timeout_ms));
    if ((watched[1].revents & POLLHUP) != 0) throw LinkClosed();
    return ready > 0;
  }

  const PlainLogin& login_;
  int link_;
  Fd server_;
  LIBSSH2_SESSION* session_ = libssh2_session_init();
  LIBSSH2_CHANNEL* channel_ = nullptr;  // freed with the session
  bool greeted_ = false;
  bool is_unfit_ = false;  // if the login fails
  bool is_logged_in_ = false;
  std::vector<std::string> files_to_look_up_;
  std::string input_;
  bool input_ended_ = false;
  std::string errors_;
  char buffer_[32768];
};

}  // namespace

Libssh2Result run_with_libssh2(const PlainLogin& login, const char* command, int socket) {
  if (!load_libssh2()) return {};
  try {
    return Libssh2Session(login, socket).log_in_and_run(command);
  } catch (const std::exception& error) {
    return {ToolResult{.status = {.code = kSshFailed}, .error = error.what()}};
  }
}

}  // namespace platoon::launcher
