#include "controller/server.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>

#include <fmt/core.h>
#include <zmq.hpp>
#include <zmq_addon.hpp>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "base/interfaces.hpp"
#include "base/wire.hpp"
#include "controller/frames.hpp"
#include "controller/redelivery.hpp"
#include "controller/registry.hpp"
#include "link/local_socket.hpp"

namespace platoon::controller {

// In ZeroMQ's Z85 text.
struct KeyPair {
  std::string public_key;
  std::string secret_key;
};

namespace {

constexpr const char* kZapEndpoint = "inproc://zeromq.zap.01";
// At most this many messages of one kind are handled between two polls.
constexpr int kMostPerPoll = 64;

KeyPair make_key_pair() {
  char public_key[41];
  char secret_key[41];
  if (zmq_curve_keypair(public_key, secret_key) != 0) {
    throw std::runtime_error("this libzmq lacks CURVE encryption; install one built with it");
  }
  return {public_key, secret_key};
}

std::string key_bytes(const std::string& z85_key) {
  std::string bytes(32, '\0');
  zmq_z85_decode(reinterpret_cast<std::uint8_t*>(bytes.data()), z85_key.c_str());
  return bytes;
}

// Compares in constant time, so that the timing reveals nothing of the secret.
bool same_secret(std::string_view offered, std::string_view expected) {
  if (offered.size() != expected.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < offered.size(); ++i) difference |= offered[i] ^ expected[i];
  return difference == 0;
}

Frames receive(zmq::socket_t& socket) {
  std::optional<Frames> frames = receive_frames(socket, ZMQ_DONTWAIT);
  return frames ? std::move(*frames) : Frames();
}

}  // namespace

// The keys of one attempt. All its workers share one pair.
struct AttemptKeys {
  // Without a network, only the workers' secret is used, and as a password.
  explicit AttemptKeys(bool for_network)
      : server(for_network ? make_key_pair() : KeyPair{}),
        worker(for_network ? make_key_pair() : KeyPair{"", random_id(40)}) {}

  KeyPair server;
  KeyPair worker;

  // Whether a peer that has shown `credential` by ZeroMQ's `mechanism` belongs to the job.
  bool admit(std::string_view mechanism, std::string_view credential) const {
    return (mechanism == "CURVE" && !worker.public_key.empty() &&
            same_secret(credential, key_bytes(worker.public_key))) ||
           (mechanism == "PLAIN" && same_secret(credential, worker.secret_key));
  }
};

class Server::ServerThread {
  // From the owner's thread to the server's.
  struct ProcessExit {
    int rank = 0;  // or kUserController
    bool succeeded = false;
  };

 public:
  explicit ServerThread(Options options)
      : options_(std::move(options)),
        registry_(options_.job_id, options_.attempt, options_.hosts,
                  {.exists = options_.has_user_controller,
                   .devices = options_.devices,
                   .on_failure = options_.on_user_failure,
                   .watch_sender = [this](int pid) { watch_sender(pid); }}),
        local_listener_(link::local_socket::listen(local_name_, SOCK_STREAM | SOCK_NONBLOCK)) {
    if (!wake_) throw_errno("cannot start the controller");
    // The tickets need the port.
    if (options_.listens_on_tcp) listen();
    thread_ = std::thread([this] { serve(); });
  }

  ~ServerThread() {
    is_ending_ = true;
    ::eventfd_write(wake_.get(), 1);
    thread_.join();
  }

  Ticket ticket_for(int host, const std::string& address) const {
    return {.endpoint = address.empty() ? local_endpoint() : "tcp://" + endpoint_of(address, port_),
            .server_key = keys_.server.public_key,
            .worker_key = keys_.worker.public_key,
            .worker_secret = keys_.worker.secret_key,
            .job_id = options_.job_id,
            .attempt = options_.attempt,
            .host = host,
            .redelivers = !address.empty()};
  }

  void report_exit(ProcessExit end) {
    const std::lock_guard lock(exits_mutex_);
    exits_.push_back(end);
    ::eventfd_write(wake_.get(), 1);
  }

 private:
  std::string local_endpoint() const { return "ipc://@" + local_name_; }

  // A listener keeps the options in force when it was bound, so one socket serves both mechanisms.
  // Nobody can listen in on a Unix socket: there the worker's secret is a password, which spares
  // local traffic the encryption.
  void listen() {
    zap_ = {context_.emplace(), zmq::socket_type::rep};
    workers_ = {*context_, zmq::socket_type::router};
    for (zmq::socket_t* socket : {&zap_, &workers_}) {
      socket->set(zmq::sockopt::linger, 0);
      socket->set(zmq::sockopt::sndhwm, 0);
    }
    zap_.bind(kZapEndpoint);
    workers_.set(zmq::sockopt::maxmsgsize, kMaxMessageBytes);
    workers_.set(zmq::sockopt::router_mandatory, true);
    // A client that has connected anew displaces its old connection, which may seem alive.
    workers_.set(zmq::sockopt::router_handover, true);
    workers_.set(zmq::sockopt::backlog, 4096);
    workers_.set(zmq::sockopt::zap_domain, "platoon");
    workers_.set(zmq::sockopt::plain_server, true);
    workers_.set(zmq::sockopt::use_fd, local_listener_.release());
    workers_.bind(local_endpoint());
    workers_.set(zmq::sockopt::use_fd, -1);
    if (!options_.listens_on_tcp) return;
    workers_.set(zmq::sockopt::curve_server, true);
    workers_.set(zmq::sockopt::curve_secretkey, keys_.server.secret_key);
    workers_.set(zmq::sockopt::ipv6, true);
    workers_.bind(options_.tcp_port == 0 ? "tcp://*:*"
                                         : fmt::format("tcp://*:{}", options_.tcp_port));
    const std::string endpoint = workers_.get(zmq::sockopt::last_endpoint);
    port_ = endpoint.substr(endpoint.rfind(':') + 1);
  }

  void serve() {
    // A signal handled here would only interrupt ZeroMQ's calls.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    try {
      if (!context_ && !await_first_client()) return;
      while (!is_ending_) {
        std::vector<zmq::pollitem_t> items{{zap_.handle(), 0, ZMQ_POLLIN, 0},
                                           {workers_.handle(), 0, ZMQ_POLLIN, 0},
                                           {nullptr, wake_.get(), ZMQ_POLLIN, 0}};
        for (const auto& [pid, process] : senders_) {
          items.push_back({nullptr, process.get(), ZMQ_POLLIN, 0});
        }
        zmq::poll(items);
        auto sender = senders_.begin();
        for (const zmq::pollitem_t& item : std::span(items).subspan(3)) {
          if (item.revents != 0) send(registry_.sender_ended(sender->first));
          sender = item.revents != 0 ? senders_.erase(sender) : std::next(sender);
        }
        for (int i = 0; items[0].revents != 0 && i < kMostPerPoll && authenticate();) ++i;
        for (int i = 0; items[1].revents != 0 && i < kMostPerPoll && take_request();) ++i;
        if (items[2].revents != 0) take_exits();
      }
    } catch (const std::exception& error) {
      options_.on_fault(error.what());
    }
  }

  // ZeroMQ takes longer to start than a short job takes to run, and most programs never connect.
  // Returns false if the attempt has ended first.
  bool await_first_client() {
    while (!is_ending_) {
      pollfd watched[] = {{local_listener_.get(), POLLIN, 0}, {wake_.get(), POLLIN, 0}};
      ::poll(watched, 2, -1);
      if (watched[1].revents != 0) take_exits();
      if (watched[0].revents == 0) continue;
      listen();
      return true;
    }
    return false;
  }

  // This and `take_request` return whether there was a message.
  //
  // ZeroMQ RFC 27: version, request id, domain, address, identity, mechanism, credentials.
  bool authenticate() {
    const Frames request = receive(zap_);
    if (request.size() < 6) return false;
    const bool allowed = keys_.admit(request[5].to_string_view(), request.back().to_string_view());
    const std::array<zmq::const_buffer, 6> reply{
        zmq::str_buffer("1.0"), zmq::buffer(request[1].data(), request[1].size()),
        allowed ? zmq::str_buffer("200") : zmq::str_buffer("400")};
    zmq::send_multipart(zap_, reply);
    return true;
  }

  bool take_request() {
    Frames parts = receive(workers_);
    if (parts.size() < 2) return false;
    const std::string peer = parts[0].to_string();
    std::span<zmq::message_t> request = std::span(parts).subspan(1);
    if (sends_envelopes(peer)) {
      if (!take_envelope(peer, request.front().to_string_view()) || request.size() < 2) return true;
      request = request.subspan(1);
    }
    send(
        registry_.handle(peer, request.front().to_string_view(), join_payload(request.subspan(1))));
    return true;
  }

  // Returns whether the registry is to get what follows.
  bool take_envelope(const std::string& peer, std::string_view bytes) {
    Redelivery::Decision decision;
    try {
      decision = redelivery_.receive(peer, wire::decode<Envelope>(bytes));
    } catch (const wire::Malformed&) {
      return false;
    }
    if (decision.envelope)
      send_to(peer, decision.envelope, decision.answer ? &*decision.answer : nullptr);
    return decision.is_for_registry;
  }

  void take_exits() {
    std::unique_lock lock(exits_mutex_);
    eventfd_t count = 0;
    ::eventfd_read(wake_.get(), &count);
    const std::vector<ProcessExit> exits = std::exchange(exits_, {});
    lock.unlock();
    for (const ProcessExit& end : exits) {
      send(end.rank == kUserController ? registry_.user_controller_ended()
                                       : registry_.rank_ended(end.rank, end.succeeded));
    }
  }

  // Senders of minibatches run on this host. Linux before 5.3 lacks pidfd_open, and there their
  // exits go unnoticed.
  void watch_sender(int pid) {
    if (senders_.contains(pid)) return;
    Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
    if (process) senders_.emplace(pid, std::move(process));
  }

  void send(Answers answers) {
    for (std::size_t i = 0; i < answers.size(); ++i) {
      const Answer answer = std::move(answers[i]);
      std::optional<Envelope> envelope;
      if (sends_envelopes(answer.peer)) envelope = redelivery_.remember(answer);
      if (send_to(answer.peer, envelope, &answer)) continue;
      // The peer may never come back, so its minibatch goes to another.
      if (std::holds_alternative<Batch>(answer.reply)) redelivery_.forget(answer.peer);
      answers += registry_.undelivered(answer);
    }
  }

  // Returns false if the peer has no connection. `answer` may be null.
  bool send_to(const std::string& peer, const std::optional<Envelope>& envelope,
               const Answer* answer) {
    if (zmq_send(workers_.handle(), peer.data(), peer.size(), ZMQ_SNDMORE) < 0) {
      if (errno == EHOSTUNREACH || errno == EAGAIN) return false;
      throw zmq::error_t();
    }
    if (envelope) send_envelope(workers_, wire::encode(*envelope), answer != nullptr);
    if (answer != nullptr)
      send_frames(workers_, wire::encode(answer->reply), answer->payload, [] {});
    return true;
  }

  const Options options_;
  const AttemptKeys keys_{options_.listens_on_tcp};
  Registry registry_;
  Redelivery redelivery_;
  std::map<int, Fd> senders_;  // by process id
  const std::string local_name_ = "platoon-controller-" + random_id(16);
  Fd local_listener_;  // until ZeroMQ takes it over
  std::string port_;
  std::optional<zmq::context_t> context_;
  zmq::socket_t zap_;
  zmq::socket_t workers_;
  // The owner's thread uses these four too.
  std::mutex exits_mutex_;
  std::vector<ProcessExit> exits_;
  std::atomic<bool> is_ending_ = false;
  const Fd wake_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::thread thread_;
};

Server::Server(Options options)
    : server_thread_(std::make_unique<ServerThread>(std::move(options))) {}
Server::~Server() = default;

Ticket Server::ticket_for(int host, const std::string& address) const {
  return server_thread_->ticket_for(host, address);
}

void Server::rank_ended(int rank, bool succeeded) {
  server_thread_->report_exit({rank, succeeded});
}

void Server::user_controller_ended() { server_thread_->report_exit({kUserController}); }

}  // namespace platoon::controller
