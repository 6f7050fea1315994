// Measures whichever libcolib.so it is run with, through libco's interface alone.
//
//   api WORK [COUNT]   prints one figure; `main` lists the kinds of work
//   api echo BYTES     prints its port, and serves until its input ends
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "co_routine.h"

int co_accept(int, sockaddr*, socklen_t*);

static long epoll_ctl_calls;

// Both libraries find this one first.
extern "C" int epoll_ctl(int epoll, int operation, int fd, epoll_event* event) noexcept {
  ++epoll_ctl_calls;
  return syscall(SYS_epoll_ctl, epoll, operation, fd, event);
}

namespace {

constexpr int kRounds = 7;

template <class Work>
double nanos_each(long operations, Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
             .count() /
         operations;
}

template <class Work>
double best_nanos_each(long operations, Work work) {
  double best = 1e18;
  for (int round = 0; round < kRounds; ++round) best = std::min(best, nanos_each(operations, work));
  return best;
}

stCoRoutine_t* start(pfn_co_routine_t routine, void* arg = nullptr,
                     stShareStack_t* shared = nullptr) {
  stCoRoutineAttr_t attr;
  attr.share_stack = shared;
  stCoRoutine_t* co;
  if (co_create(&co, &attr, routine, arg) != 0) exit(1);
  co_resume(co);
  return co;
}

void run_until(bool& done) {
  co_eventloop(
      co_get_epoll_ct(), [](void* flag) { return *static_cast<bool*>(flag) ? -1 : 0; }, &done);
}

stShareStack_t* one_stack() { return co_alloc_sharestack(1, 128 * 1024); }

void* yield_for_ever(void*) {
  for (;;) co_yield_ct();
}

double resume_in_turn(long count, stShareStack_t* shared) {
  constexpr long kResumes = 1'000'000;
  std::vector<stCoRoutine_t*> all(count);
  for (auto& co : all) co = start(yield_for_ever, nullptr, shared);
  return best_nanos_each(kResumes, [&] {
    for (long round = 0; round < kResumes / count; ++round)
      for (stCoRoutine_t* co : all) co_resume(co);
  });
}

double lifetime(long at_a_time, pfn_co_routine_t routine) {
  constexpr long kCoroutines = 20'000;
  std::vector<stCoRoutine_t*> all(at_a_time);
  return best_nanos_each(kCoroutines, [&] {
    for (long round = 0; round < kCoroutines / at_a_time; ++round) {
      for (auto& co : all) co = start(routine);
      for (stCoRoutine_t* co : all) co_release(co);
    }
  });
}

double cond_round_trip(int timeout_ms) {
  constexpr long kTrips = 300'000;
  static stCoCond_t *ping = co_cond_alloc(), *pong = co_cond_alloc();
  static const int timeout = timeout_ms;
  static bool done;
  start([](void*) -> void* {
    for (;;) co_cond_timedwait(ping, timeout), co_cond_signal(pong);
  });
  return best_nanos_each(kTrips, [] {
    done = false;
    start([](void*) -> void* {
      for (long trip = 0; trip < kTrips; ++trip)
        co_cond_signal(ping), co_cond_timedwait(pong, timeout);
      done = true;
      return nullptr;
    });
    run_until(done);
  });
}

// Resident memory and page tables.
long bytes_in_use() {
  std::ifstream status("/proc/self/status");
  long total = 0, kib;
  for (std::string word; status >> word;)
    if ((word == "VmRSS:" || word == "VmPTE:") && status >> kib) total += kib * 1024;
  return total;
}

double bytes_per_sleeper(long count, stShareStack_t* shared) {
  const auto sleep = [](void*) -> void* {
    co_enable_hook_sys();
    poll(nullptr, 0, 30'000);
    return nullptr;
  };
  start(sleep, nullptr, shared);
  const long before = bytes_in_use();
  for (long i = 0; i < count; ++i) start(sleep, nullptr, shared);
  return double(bytes_in_use() - before) / count;
}

struct PollCost {
  double nanos, epoll_ctl_calls;
};

// Two coroutines wake each other, and each polls `count` descriptors. The cost is of one co_poll,
// with the write and the read of an eventfd around it.
PollCost poll_cost(long count) {
  static std::vector<pollfd> sets[2];
  static const long trips = std::max(20L, 5000 / count);
  static bool done;
  for (auto& set : sets)
    for (long i = 0; i < count; ++i) set.push_back({eventfd(0, EFD_NONBLOCK), POLLIN, 0});
  static const auto wake = [](int side) { eventfd_write(sets[side].back().fd, 1); };
  static const auto await = [](int side) {
    eventfd_t value;
    if (co_poll(co_get_epoll_ct(), sets[side].data(), sets[side].size(), 30'000) != 1) exit(1);
    eventfd_read(sets[side].back().fd, &value);
  };
  start([](void*) -> void* {
    for (;;) await(0), wake(1);
  });
  const long before = epoll_ctl_calls;
  const double nanos = best_nanos_each(2 * trips, [] {
    done = false;
    start([](void*) -> void* {
      for (long trip = 0; trip < trips; ++trip) wake(0), await(1);
      done = true;
      return nullptr;
    });
    run_until(done);
  });
  return {nanos, double(epoll_ctl_calls - before) / (2 * trips * kRounds)};
}

// How much longer a call takes through its hook than straight into the C library, in a coroutine
// that has hooks off. The two take turns, since a system call's time drifts by more than that.
template <class Function, class... Arguments>
double hook_overhead(const char* name, Arguments... arguments) {
  constexpr long kCalls = 500;
  static std::function<void()> measure;
  std::vector<double> differences;
  measure = [&] {
    const auto time = [&](void* library) {
      Function* volatile function = reinterpret_cast<Function*>(dlsym(library, name));
      return nanos_each(kCalls, [&] {
        for (long call = 0; call < kCalls; ++call) function(arguments...);
      });
    };
    void* const libc = dlopen("libc.so.6", RTLD_NOW);
    for (int round = 0; round < 501; ++round)
      differences.push_back(time(RTLD_DEFAULT) - time(libc));
  };
  start([](void*) -> void* {
    return co_enable_hook_sys(), co_disable_hook_sys(), measure(), nullptr;
  });
  std::sort(differences.begin(), differences.end());
  return differences[differences.size() / 2];
}

// The time of a call that need not wait, with hooks on or off.
double call_time(bool has_hooks, std::function<void()> call) {
  constexpr long kCalls = 2000;
  static std::function<void()> measure;
  double nanos = 0;
  measure = [&] {
    if (has_hooks) co_enable_hook_sys();
    nanos = best_nanos_each(kCalls, [&] {
      for (long i = 0; i < kCalls; ++i) call();
    });
  };
  static bool done;
  start([](void*) -> void* { return measure(), done = true, nullptr; });
  if (!done) run_until(done);
  return nanos;
}

double pipe_time(bool has_hooks) {
  int fds[2];
  if (pipe(fds)) exit(1);
  return call_time(has_hooks, [&] {
    char byte = 0;
    if (write(fds[1], &byte, 1) != 1 || read(fds[0], &byte, 1) != 1) exit(1);
  });
}

double file_time(bool has_hooks) {
  const int file = fileno(tmpfile());
  return call_time(has_hooks, [&] {
    if (write(file, "a line of a log\n", 16) != 16) exit(1);
  });
}

int listen_on_loopback(int flags, sockaddr_in& address) {
  const int listener = socket(AF_INET, SOCK_STREAM | flags, 0), on = 1;
  address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (bind(listener, generic, size) || listen(listener, 1 << 20)) exit(1);
  getsockname(listener, generic, &size);
  return listener;
}

double connection_time(bool has_hooks) {
  sockaddr_in address;
  const int listener = listen_on_loopback(0, address);
  return call_time(has_hooks, [&] {
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    const linger at_once{1, 0};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    if (connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address)) exit(1);
    const int accepted = accept(listener, nullptr, nullptr);
    close(fd), close(accepted);
  });
}

size_t buffer_size;
std::vector<stCoRoutine_t*> finished;

void* echo_connection(void* arg) {
  const int fd = reinterpret_cast<long>(arg);
  co_enable_hook_sys();
  // libco needs both: to make the socket non-blocking for itself, and to wait longer than a second.
  const timeval long_time{3600, 0};
  fcntl(fd, F_SETFL, 0);
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &long_time, sizeof long_time);
  void* const buffer = alloca(buffer_size);
  for (ssize_t n; (n = read(fd, buffer, buffer_size)) > 0 && write(fd, buffer, n) == n;) continue;
  close(fd);
  finished.push_back(co_self());
  return nullptr;
}

void wait_to_read(int fd) {
  pollfd entry{fd, POLLIN, 0};
  co_poll(co_get_epoll_ct(), &entry, 1, -1);
}

[[noreturn]] void serve_echo() {
  sockaddr_in address;
  static const int listener = listen_on_loopback(SOCK_NONBLOCK, address);
  printf("%d\n", ntohs(address.sin_port));
  fflush(stdout);
  start([](void*) -> void* { wait_to_read(STDIN_FILENO), _exit(0); });
  start([](void*) -> void* {
    for (;;) {
      for (; !finished.empty(); finished.pop_back()) co_release(finished.back());
      const long fd = co_accept(listener, nullptr, nullptr);
      fd < 0 ? wait_to_read(listener) : void(start(echo_connection, reinterpret_cast<void*>(fd)));
    }
  });
  co_eventloop(co_get_epoll_ct(), nullptr, nullptr);
  exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  const long count = argc > 2 ? atol(argv[2]) : 1;
  const int zeros = open("/dev/zero", O_RDWR);
  char byte;
  const std::map<std::string, std::function<double()>> kinds = {
      {"resume", [&] { return resume_in_turn(count, nullptr); }},
      {"resume-shared", [&] { return resume_in_turn(count, one_stack()); }},
      {"create", [&] { return lifetime(count, [](void*) -> void* { return nullptr; }); }},
      {"create-suspended", [&] { return lifetime(count, yield_for_ever); }},
      {"cond", [&] { return cond_round_trip(count); }},
      {"sleeper", [&] { return bytes_per_sleeper(count, nullptr); }},
      {"sleeper-shared", [&] { return bytes_per_sleeper(count, one_stack()); }},
      {"poll", [&] { return poll_cost(count).nanos; }},
      {"poll-calls", [&] { return poll_cost(count).epoll_ctl_calls; }},
      {"read", [&] { return hook_overhead<decltype(read)>("read", zeros, &byte, 1); }},
      {"write", [&] { return hook_overhead<decltype(write)>("write", zeros, &byte, 1); }},
      {"close", [&] { return hook_overhead<decltype(close)>("close", -1); }},
      // This one fails without a system call, after which branches are mispredicted at random.
      {"getnameinfo",
       [&] {
         return hook_overhead<decltype(getnameinfo)>("getnameinfo", nullptr, 0, nullptr, 0, nullptr,
                                                     0, 0);
       }},
      {"getenv", [&] { return hook_overhead<char*(const char*)>("getenv", ""); }},
      {"pipe", [&] { return pipe_time(count); }},
      {"file", [&] { return file_time(count); }},
      {"connection", [&] { return connection_time(count); }},
      {"echo", [&]() -> double { buffer_size = count, serve_echo(); }},
  };
  const auto kind = kinds.find(argc > 1 ? argv[1] : "");
  if (kind == kinds.end()) {
    fprintf(stderr, "usage: %s WORK [COUNT], where WORK is one of:\n", argv[0]);
    for (const auto& [name, _] : kinds) fprintf(stderr, "  %s\n", name.c_str());
    return 2;
  }
  printf("%f\n", kind->second());
}
