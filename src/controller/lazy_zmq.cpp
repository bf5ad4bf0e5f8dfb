// Stands in for ZeroMQ in the commands, and loads it at the first call. With its dozen libraries it
// takes a fifth of a launch on one host, and most programs never speak to the controller.

#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include <zmq.h>

namespace {

void* find_in_zmq(const char* name) {
  static void* const library = ::dlopen("libzmq.so.5", RTLD_LAZY | RTLD_LOCAL);
  void* function = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (function == nullptr)
    throw std::runtime_error("cannot load libzmq.so.5; install it (Debian: libzmq5)");
  return function;
}

}  // namespace

#define PLATOON_REAL(name)                                                            \
  [] {                                                                                \
    static const auto real = reinterpret_cast<decltype(&(name))>(find_in_zmq(#name)); \
    return real;                                                                      \
  }()

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int zmq_bind(void* socket, const char* address) { return PLATOON_REAL(zmq_bind)(socket, address); }
int zmq_close(void* socket) { return PLATOON_REAL(zmq_close)(socket); }
int zmq_connect(void* socket, const char* address) {
  return PLATOON_REAL(zmq_connect)(socket, address);
}
void* zmq_ctx_new() { return PLATOON_REAL(zmq_ctx_new)(); }
int zmq_ctx_shutdown(void* context) { return PLATOON_REAL(zmq_ctx_shutdown)(context); }
int zmq_ctx_term(void* context) { return PLATOON_REAL(zmq_ctx_term)(context); }
int zmq_curve_keypair(char* public_key, char* secret_key) {
  return PLATOON_REAL(zmq_curve_keypair)(public_key, secret_key);
}
int zmq_errno() { return PLATOON_REAL(zmq_errno)(); }
int zmq_getsockopt(void* socket, int option, void* value, size_t* size) {
  return PLATOON_REAL(zmq_getsockopt)(socket, option, value, size);
}
int zmq_msg_close(zmq_msg_t* message) { return PLATOON_REAL(zmq_msg_close)(message); }
void* zmq_msg_data(zmq_msg_t* message) { return PLATOON_REAL(zmq_msg_data)(message); }
int zmq_msg_init(zmq_msg_t* message) { return PLATOON_REAL(zmq_msg_init)(message); }
int zmq_msg_init_data(zmq_msg_t* message, void* data, size_t size, zmq_free_fn* release,
                      void* hint) {
  return PLATOON_REAL(zmq_msg_init_data)(message, data, size, release, hint);
}
int zmq_msg_init_size(zmq_msg_t* message, size_t size) {
  return PLATOON_REAL(zmq_msg_init_size)(message, size);
}
int zmq_msg_more(const zmq_msg_t* message) { return PLATOON_REAL(zmq_msg_more)(message); }
int zmq_msg_recv(zmq_msg_t* message, void* socket, int flags) {
  return PLATOON_REAL(zmq_msg_recv)(message, socket, flags);
}
int zmq_msg_send(zmq_msg_t* message, void* socket, int flags) {
  return PLATOON_REAL(zmq_msg_send)(message, socket, flags);
}
size_t zmq_msg_size(const zmq_msg_t* message) { return PLATOON_REAL(zmq_msg_size)(message); }
int zmq_poll(zmq_pollitem_t* items, int count, long timeout) {
  return PLATOON_REAL(zmq_poll)(items, count, timeout);
}
int zmq_send(void* socket, const void* data, size_t size, int flags) {
  return PLATOON_REAL(zmq_send)(socket, data, size, flags);
}
int zmq_setsockopt(void* socket, int option, const void* value, size_t size) {
  return PLATOON_REAL(zmq_setsockopt)(socket, option, value, size);
}
void* zmq_socket(void* context, int type) { return PLATOON_REAL(zmq_socket)(context, type); }
int zmq_socket_monitor(void* socket, const char* address, int events) {
  return PLATOON_REAL(zmq_socket_monitor)(socket, address, events);
}
const char* zmq_strerror(int number) { return PLATOON_REAL(zmq_strerror)(number); }
uint8_t* zmq_z85_decode(uint8_t* bytes, const char* text) {
  return PLATOON_REAL(zmq_z85_decode)(bytes, text);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
