// Time, and concurrent activities that are threads or hooked coroutines.
#pragma once

#include <poll.h>

#include <chrono>
#include <fstream>
#include <functional>
#include <list>
#include <thread>

#include "checks.h"

#ifndef THREADS_ONLY
#include "co_routine.h"
#endif

constexpr int kPromptMs = 900;  // Generous bound for anything short or immediate.
constexpr int kTickMs = 10;     // Socket timeouts are only as exact as a kernel tick.

class Stopwatch {
 public:
  long us() const { return (Clock::now() - start_) / std::chrono::microseconds(1); }
  long ms() const { return us() / 1000; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// The one way to sleep that every hooking runtime understands.
inline void nap(int ms) { poll(nullptr, 0, ms); }

#ifndef THREADS_ONLY
// Creates a hooked coroutine and runs it until it first waits or returns.
inline stCoRoutine_t* start_coroutine(std::function<void()> body,
                                      const stCoRoutineAttr_t* attr = nullptr) {
  static std::list<std::function<void()>> bodies;
  bodies.push_back(std::move(body));
  auto entry = [](void* arg) -> void* {
    co_enable_hook_sys();
    (*static_cast<std::function<void()>*>(arg))();
    return nullptr;
  };
  stCoRoutine_t* co = nullptr;
  EXPECT_EQ(co_create(&co, attr, entry, &bodies.back()), 0);
  co_resume(co);
  return co;
}

inline void run_loop_until(std::function<bool()> done) {
  auto tick = [](void* arg) { return (*static_cast<std::function<bool()>*>(arg))() ? -1 : 0; };
  if (!done()) co_eventloop(co_get_epoll_ct(), tick, &done);
}

inline void run_loop_for(int ms) {
  bool elapsed = false;
  start_coroutine([&] { nap(ms), elapsed = true; });
  run_loop_until([&] { return elapsed; });
}
#endif

// A concurrent activity. In both modes the constructor returns only once the
// body has blocked or finished, which fixes the order of events without sleeps.
class Task {
 public:
  explicit Task(std::function<void()> body) {
#ifndef THREADS_ONLY
    if (coroutine_mode) {
      finished_ = co_cond_alloc();
      start_coroutine([this, body] {
        body();
        done_ = true;
        co_cond_broadcast(finished_);
      });
      return;
    }
#endif
    thread_ = std::thread([this, body] {
      tid_ = gettid();
      body();
      done_ = true;
    });
    for (int sightings = 0; sightings < 2 && !done_; usleep(500))
      sightings = thread_is_asleep() ? sightings + 1 : 0;
  }
  ~Task() { join(); }

  bool done() const { return done_; }

  void join() {
#ifndef THREADS_ONLY
    while (coroutine_mode && !done_) co_cond_timedwait(finished_, -1);
#endif
    if (thread_.joinable()) thread_.join();
  }

 private:
  bool thread_is_asleep() const {
    std::ifstream file("/proc/self/task/" + std::to_string(tid_) + "/stat");
    std::string stat;
    return std::getline(file, stat) && stat.find(") S ") != std::string::npos;
  }

  std::atomic<bool> done_{false};
  std::atomic<pid_t> tid_{0};
  std::thread thread_;
#ifndef THREADS_ONLY
  stCoCond_t* finished_ = nullptr;
#endif
};

// Runs `body` the way start-up code runs: with the hooks switched off.
inline void without_hooks(const std::function<void()>& body) {
#ifndef THREADS_ONLY
  if (coroutine_mode) return co_disable_hook_sys(), body(), co_enable_hook_sys();
#endif
  body();
}
