#include "collectives/ucx/network.hpp"

#include <poll.h>

#include <algorithm>
#include <list>
#include <unordered_map>
#include <vector>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "collectives/common/threads.hpp"
#include "collectives/ucx/library.hpp"

namespace platoon::collectives::ucx {
namespace {

using namespace std::chrono_literals;

// A UCX tag holds the channel in its high bits and the sender's rank in its low bits.
constexpr int kRankBits = 24;
constexpr TagChannel kControlChannel = 0;
constexpr ucp_tag_t kWholeTag = ~ucp_tag_t{0};
constexpr ucp_request_param_t kPlain{};

// The limit on each wait while closing. Closing must not depend on peers, which may be asleep or
// gone.
constexpr auto kLinger = 50ms;

std::string address_key(int rank) { return fmt::format("ucx/{}", rank); }

class UcxNetwork final : public Network {
 public:
  explicit UcxNetwork(JobHandle& job) : job_(job), rank_(job.rank()) {
    open_worker();
    check(ucx_.ucp_worker_get_efd(worker_.get(), &event_fd_), "get UCX's event descriptor");
    ucp_address_t* address = nullptr;
    std::size_t length = 0;
    check(ucx_.ucp_worker_get_address(worker_.get(), &address, &length), "get a UCX address");
    const std::string bytes(reinterpret_cast<const char*>(address), length);
    ucx_.ucp_worker_release_address(worker_.get(), address);
    job_.put(address_key(rank_), bytes);
    expect_control();
  }

  ~UcxNetwork() override {
    for (auto& [rank, peer] : peers_) disconnect(peer);
    release_requests();
  }

  bool reach(int rank, Clock::time_point deadline) override {
    if (peers_.contains(rank)) return true;
    const std::optional<std::string> address = job_.get_until(address_key(rank), rank, deadline);
    if (address) connect(peers_[rank], *address);
    return address.has_value();
  }

  UcxRequest send(int rank, TagChannel channel, const void* data, std::size_t bytes,
                  SendMode mode) override {
    reach(rank, Clock::time_point::max());
    const Peer& peer = peers_[rank];
    if (peer.loss != UCS_OK) return {&lost_, rank};
    const ucp_tag_t tag = channel << kRankBits | rank_;
    const auto start = mode == SendMode::eager ? ucx_.ucp_tag_send_nbx : ucx_.ucp_tag_send_sync_nbx;
    return track(start(peer.endpoint, data, bytes, tag, &kPlain), rank);
  }

  UcxRequest receive(int rank, TagChannel channel, void* data, std::size_t bytes) override {
    const ucp_tag_t tag = channel << kRankBits | rank;
    return track(ucx_.ucp_tag_recv_nbx(worker_.get(), data, bytes, tag, kWholeTag, &kPlain), rank);
  }

  bool finished(UcxRequest& request) override {
    if (request.handle == nullptr) return true;
    if (request.handle == &lost_) return false;
    const ucs_status_t status = ucx_.ucp_request_check_status(request.handle);
    if (status == UCS_INPROGRESS) return false;
    pending_.erase(std::find_if(pending_.begin(), pending_.end(),
                                [&](const UcxRequest& r) { return r.handle == request.handle; }));
    ucx_.ucp_request_free(request.handle);
    request = status == UCS_OK ? UcxRequest{} : lose(request.peer, status);
    return status == UCS_OK;
  }

  const char* loss_of(int rank) const override {
    const auto peer = peers_.find(rank);
    if (peer == peers_.end() || peer->second.loss == UCS_OK) return nullptr;
    return ucx_.ucs_status_string(peer->second.loss);
  }

  void send_control(int rank, const ControlMessage& message) override {
    sent_controls_.remove_if([this](SentControl& sent) { return finished(sent.request); });
    SentControl& sent = sent_controls_.emplace_back(SentControl{message, {}});
    sent.message.sender = rank_;
    sent.request =
        send(rank, kControlChannel, &sent.message, sizeof(ControlMessage), SendMode::eager);
  }

  std::optional<ControlMessage> take_control() override {
    if (!finished(control_request_)) return std::nullopt;
    ControlMessage message = incoming_control_;
    message.text[sizeof message.text - 1] = '\0';
    expect_control();
    return message;
  }

  bool progress() override { return ucx_.ucp_worker_progress(worker_.get()) != 0; }

  void sleep(std::chrono::microseconds timeout) override {
    const ucs_status_t status = ucx_.ucp_worker_arm(worker_.get());
    if (status == UCS_ERR_BUSY) return;
    check(status, "wait for UCX");
    pollfd event{event_fd_, POLLIN, 0};
    const timespec limit{timeout.count() / 1'000'000, timeout.count() % 1'000'000 * 1000};
    ::ppoll(&event, 1, &limit, nullptr);
  }

  void wake() override { ucx_.ucp_worker_signal(worker_.get()); }

  void abandon(const ControlMessage& failure_message) override {
    for (const auto& [rank, peer] : peers_) send_control(rank, failure_message);
    linger([this] {
      return std::all_of(sent_controls_.begin(), sent_controls_.end(), [this](SentControl& sent) {
        return finished(sent.request) || sent.request.handle == &lost_;
      });
    });
    cancel_requests();
    // Only closing its connection stops a transfer that has begun. The other connections stay open,
    // so that their peers receive the failure message instead of a reset.
    for (const UcxRequest& request : pending_) {
      if (is_running(request.handle)) disconnect(peers_[request.peer]);
    }
    release_requests();
  }

  void flush() override {
    void* request = ucx_.ucp_worker_flush_nbx(worker_.get(), &kPlain);
    if (!UCS_PTR_IS_PTR(request)) return;
    linger([&] { return !is_running(request); });
    ucx_.ucp_request_free(request);
  }

 private:
  struct Peer {
    ucp_ep_h endpoint = nullptr;
    ucs_status_t loss = UCS_OK;
  };
  struct SentControl {
    ControlMessage message;
    UcxRequest request;
  };
  template <class T>
  using UcxOwned = std::unique_ptr<T, void (*)(T*)>;

  void check(ucs_status_t status, std::string_view attempt) const {
    if (status == UCS_OK) return;
    throw Error(fmt::format("cannot {}: {}. Check --network and any UCX_* variables", attempt,
                            ucx_.ucs_status_string(status)));
  }

  void open_worker() {
    const BlockedSignals for_ucx_threads;
    const Loader loader(job_.network_interface(), job_.host_timeout());
    ucx_ = loader.library();

    ucp_config_t* config = nullptr;
    check(ucx_.ucp_config_read(nullptr, nullptr, &config), "read UCX's settings");
    const UcxOwned<ucp_config_t> owned_config(config, ucx_.ucp_config_release);
    ucp_params_t features{};
    features.field_mask = UCP_PARAM_FIELD_FEATURES;
    features.features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP;
    ucp_context_h context = nullptr;
    check(ucx_.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &features, config, &context),
          fmt::format("start UCX on interface {}", job_.network_interface()));
    context_ = {context, ucx_.ucp_cleanup};

    ucp_worker_params_t threading{};
    threading.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    threading.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    ucp_worker_h worker = nullptr;
    check(ucx_.ucp_worker_create(context, &threading, &worker), "create a UCX worker");
    worker_ = {worker, ucx_.ucp_worker_destroy};
  }

  void connect(Peer& peer, const std::string& address) {
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                        UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.address = reinterpret_cast<const ucp_address_t*>(address.data());
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.arg = &peer;
    params.err_handler.cb = [](void* lost, ucp_ep_h, ucs_status_t status) {
      static_cast<Peer*>(lost)->loss = status;
    };
    peer.loss = ucx_.ucp_ep_create(worker_.get(), &params, &peer.endpoint);
  }

  void disconnect(Peer& peer) {
    if (peer.endpoint == nullptr) return;
    ucp_request_param_t force{};
    force.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    force.flags = UCP_EP_CLOSE_FLAG_FORCE;
    void* request = ucx_.ucp_ep_close_nbx(std::exchange(peer.endpoint, nullptr), &force);
    peer.loss = UCS_ERR_CANCELED;
    if (UCS_PTR_IS_PTR(request)) closing_.push_back(request);
  }

  UcxRequest track(ucs_status_ptr_t result, int rank) {
    if (UCS_PTR_IS_ERR(result)) return lose(rank, UCS_PTR_STATUS(result));
    if (result != nullptr) pending_.push_back({result, rank});
    return {result, rank};
  }

  UcxRequest lose(int rank, ucs_status_t status) {
    peers_[rank].loss = status;
    return {&lost_, rank};
  }

  void expect_control() {
    control_request_ =
        track(ucx_.ucp_tag_recv_nbx(worker_.get(), &incoming_control_, sizeof(ControlMessage),
                                    kControlChannel << kRankBits, kWholeTag << kRankBits, &kPlain),
              rank_);
  }

  bool is_running(void* request) const {
    return ucx_.ucp_request_check_status(request) == UCS_INPROGRESS;
  }

  template <class Done>
  void linger(const Done& done) {
    const auto deadline = std::chrono::steady_clock::now() + kLinger;
    while (!done() && std::chrono::steady_clock::now() < deadline) {
      if (!progress()) ::poll(nullptr, 0, 1);
    }
  }

  void cancel_requests() {
    for (const UcxRequest& request : pending_)
      ucx_.ucp_request_cancel(worker_.get(), request.handle);
  }

  void release_requests() {
    cancel_requests();
    linger([this] {
      return std::none_of(closing_.begin(), closing_.end(), [&](void* r) { return is_running(r); });
    });
    for (void* request : std::exchange(closing_, {})) ucx_.ucp_request_free(request);
    for (const UcxRequest& request : std::exchange(pending_, {}))
      ucx_.ucp_request_free(request.handle);
    sent_controls_.clear();
  }

  JobHandle& job_;
  const int rank_;
  UcxLibrary ucx_{};
  // UCX's error handlers point at these, so they are declared before the worker and outlive it.
  std::unordered_map<int, Peer> peers_;
  UcxOwned<ucp_context> context_{nullptr, nullptr};
  UcxOwned<ucp_worker> worker_{nullptr, nullptr};
  int event_fd_ = -1;
  std::vector<UcxRequest> pending_;
  std::vector<void*> closing_;
  std::list<SentControl> sent_controls_;
  ControlMessage incoming_control_;
  UcxRequest control_request_;
  // The address of this member serves as the handle of requests whose connection is lost.
  char lost_ = 0;
};

}  // namespace

std::unique_ptr<Network> open_network(JobHandle& job) { return std::make_unique<UcxNetwork>(job); }

}  // namespace platoon::collectives::ucx
