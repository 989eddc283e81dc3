#include "supervisor.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace manygpu::emulator {
namespace {

Callback the_callback = nullptr;

[[gnu::noinline]] const char* own_file() {
  Dl_info own;
  dladdr(reinterpret_cast<void*>(use_callback), &own);
  return own.dli_fname;
}

// The one that this library was loaded from, by a link. A variable would not do: a test runner such
// as tox drops those that it does not know, and its tests would find no GPU and skip.
[[gnu::noinline]] const char* session_folder() {
  static const char* const folder = []() -> const char* {
    const std::string_view file = own_file();
    const std::string parent(file.substr(0, file.rfind('/')));
    return access((parent + "/socket").c_str(), F_OK) == 0 ? strdup(parent.c_str()) : nullptr;
  }();
  return folder;
}

decltype(&dlopen) next_dlopen() {
  static void* const next = [] {
    void* found = dlsym(RTLD_NEXT, "dlopen");  // none if the C library was loaded before this one
    return found ? found : dlsym(dlmopen(LM_ID_BASE, "libdl.so.2", RTLD_LAZY), "dlopen");
  }();
  return reinterpret_cast<decltype(&dlopen)>(next);
}

// The session's folder has links to this library under the runtime's names. Once the loader knows
// it by those, no RPATH can bring a real runtime in beside it.
[[gnu::constructor]] void take_the_runtimes_names() {
  if (!session_folder()) return;
  for (const char* name : {"libamdhip64.so", "libamdhip64.so.6", "libamdhip64.so.7"}) {
    if (!next_dlopen()(name, RTLD_LAZY | RTLD_NOLOAD)) dlerror();
  }
}

// Going on could end in a success whose findings nobody heard.
[[noreturn]] void lose_supervisor() {
  std::fprintf(stderr, "manygpu: this process cannot reach `manygpu emulate` (%m), so it stops\n");
  _exit(3);
}

// One connection for each request, so that threads and forked children need no care.
std::string exchange_by_socket(std::string_view request) {
  // By way of a descriptor, as a socket's path may be only 107 bytes long.
  const int folder = open(session_folder(), O_PATH | O_CLOEXEC);
  const int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (folder < 0 || peer < 0) lose_supervisor();
  sockaddr_un address{AF_UNIX, {}};
  std::snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", folder);
  if (TEMP_FAILURE_RETRY(connect(peer, reinterpret_cast<sockaddr*>(&address), sizeof address))) {
    lose_supervisor();
  }
  while (!request.empty()) {
    const auto sent = TEMP_FAILURE_RETRY(send(peer, request.data(), request.size(), MSG_NOSIGNAL));
    if (sent < 0) lose_supervisor();
    request.remove_prefix(sent);
  }
  shutdown(peer, SHUT_WR);
  std::string reply;
  char piece[1 << 14];
  while (const auto got = TEMP_FAILURE_RETRY(read(peer, piece, sizeof piece))) {
    if (got < 0) lose_supervisor();
    reply.append(piece, got);
  }
  close(peer);
  close(folder);
  return reply;
}

void send_fault(std::vector<std::string_view> request, const Fault& fault) {
  request.insert(request.end(), {"kind", fault.kind, "message", fault.message});
  for (const auto& [key, value] : fault.details) request.insert(request.end(), {key, value});
  ask(request);
}

std::string thread_id() { return std::to_string(syscall(SYS_gettid)); }

}  // namespace

// A program that opens the runtime by its path would get AMD's own, find no GPU, and skip its
// tests.
MANYGPU_EXPORT void* dlopen(const char* file, int flags) noexcept {
  const std::string_view path = file ? file : "";
  if (path.substr(path.rfind('/') + 1).starts_with("libamdhip64") && session_folder()) {
    file = own_file();
  }
  // This must be a tail call, as the loader searches the RPATH of whoever called it.
  return next_dlopen()(file, flags);
}

void use_callback(Callback callback) { the_callback = callback; }
bool has_callback() { return the_callback; }
bool is_supervised() { return the_callback || session_folder(); }

// A message is its fields, each after its size. A reply starts with the kind of refusal, if any.
std::vector<std::string> ask(const std::vector<std::string_view>& request) {
  std::string message;
  for (const std::string_view field : request) {
    const u64 size = field.size();
    message.append(reinterpret_cast<const char*>(&size), sizeof size).append(field);
  }
  if (the_callback) {
    u64 size = 0;
    const char* reply = the_callback(message.data(), message.size(), &size);
    message.assign(size ? reply : "", size);
  } else {
    message = exchange_by_socket(message);
  }
  std::vector<std::string> fields;
  for (size_t at = 0; at + 8 <= message.size(); at += 8 + fields.back().size()) {
    fields.push_back(message.substr(at + 8, load_as<u64>(&message[at])));
  }
  if (fields.empty()) lose_supervisor();
  if (!fields[0].empty()) throw Fault{fields.at(1), fields[0]};
  fields.erase(fields.begin());
  return fields;
}

void report_finding(const Fault& fault) { send_fault({"finding"}, fault); }
void report_pending_finding(const Fault& fault) { send_fault({"pending", thread_id()}, fault); }
void withdraw_pending_finding() { ask({"withdraw", thread_id()}); }

}  // namespace manygpu::emulator
