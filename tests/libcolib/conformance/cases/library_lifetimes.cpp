// Releasing and resetting coroutines at every point, and what each of them owns.
#ifndef THREADS_ONLY
#include <malloc.h>
#include <netdb.h>
#include <sys/time.h>

#include <csignal>

#include "../../../support/slow_resolver.h"
#include "../harness/descriptors.h"
#include "co_comm.h"
#include "co_routine_specific.h"

// Unlike start_coroutine, this keeps nothing on the heap.
inline stCoRoutine_t* start_plain(void (*body)(), stShareStack_t* shared = nullptr) {
  stCoRoutineAttr_t attr;
  attr.share_stack = shared;
  stCoRoutine_t* co;
  const auto entry = [](void* body) -> void* {
    co_enable_hook_sys();
    return reinterpret_cast<void (*)()>(body)(), nullptr;
  };
  EXPECT_EQ(co_create(&co, &attr, entry, reinterpret_cast<void*>(body)), 0);
  co_resume(co);
  return co;
}

struct Notes {
  int number;
  char text[1000];
};
CO_ROUTINE_SPECIFIC(Notes, notes);

// Neither a destructor nor a handler may run, and nothing may be left behind.
API_CASE(api_release_at_every_kind_of_wait_frees_everything) {
  mallopt(M_PERTURB, 0xa5);
  static const Pair idle = tcp_pair(), pipe = pipe_pair();
  static stCoCond_t* const cond = co_cond_alloc();
  static clsCoMutex mutex;
  static void (*wait_once)();
  mutex.CoLock();
  void (*const waits[])() = {
      co_yield_ct,
      [] { co_cond_timedwait(cond, 1000); },
      [] { mutex.CoLock(); },
      [] { sleep(100); },
      [] { sched_yield(); },
      [] { poll_one(idle.near, POLLIN); },
      [] {
        char byte;
        _exit(read(idle.near, &byte, 1));
      },
      [] {
        char byte;
        _exit(read(pipe.near, &byte, 1));
      },
      [] { co_release(start_plain(co_yield_ct)), co_yield_ct(); },
  };
  stShareStack_t* const shared = co_alloc_sharestack(1, 128 * 1024);
  const auto run_one_turn = [] {
    co_eventloop(
        co_get_epoll_ct(), [](void*) { return -1; }, nullptr);
  };
  size_t in_use[2];
  for (size_t& bytes : in_use) {
    for (int round = 0; round < 200; ++round, run_one_turn())
      for (const auto wait : waits) {
        wait_once = wait;
        const auto body = [] {
          struct Guard {
            ~Guard() { _exit(3); }
          } guard;
          notes->number = 1;
          try {
            wait_once();
          } catch (...) {
          }
          _exit(4);
        };
        for (stCoRoutine_t* co :
             {start_plain(body), start_plain(body, shared), start_plain(body, shared)})
          co_release(co);
      }
    bytes = mallinfo2().uordblks;
  }
  EXPECT_BELOW(in_use[1], in_use[0] + 16'000);  // The least leak in one kind is 600 times 32.
  EXPECT_EQ(co_cond_free(cond), 0);
}

API_CASE(api_release_during_a_lookup_on_a_shared_stack) {
  use_slow_resolver();
  stShareStack_t* const shared = co_alloc_sharestack(1, 128 * 1024);
  const auto look_up = [] {
    char name[] = "slow.test", room[256];
    hostent host, *found;
    int why;
    EXPECT_EQ(gethostbyname_r(name, &host, room, sizeof room, &found, &why), 0);
    EXPECT_EQ(std::string(found->h_name), name);
  };
  stCoRoutine_t *const released = start_plain(look_up, shared), *const kept =
                                                                    start_plain(look_up, shared);
  co_release(released);
  answer_slow_lookups(2);
  run_loop_until([&] { return co_has_ended(kept); });
}

API_CASE(api_release_of_a_running_coroutine_waits_for_it_to_suspend) {
  static std::string steps;
  static stCoRoutine_t* outer;
  start_plain([] { co_release(co_self()), notes->number = 1, steps += 'a'; });
  start_plain([] { co_release(co_self()), steps += 'b', nap(1), steps += '!'; });
  start_plain([] {
    outer = co_self();
    start_plain([] { co_release(outer), steps += 'c'; });
    steps += 'd', co_yield_ct(), steps += '!';
  });
  run_loop_for(10);
  EXPECT_EQ(steps, "abcd");
}

API_CASE(api_release_passes_a_signal_on) {
  static stCoCond_t* const cond = co_cond_alloc();
  const auto wait = [] { co_cond_timedwait(cond, -1); };
  stCoRoutine_t *const first = start_plain(wait), *const second = start_plain(wait);
  co_cond_signal(cond);
  co_release(first);
  run_loop_until([&] { return co_has_ended(second); });
}

API_CASE(api_reset_starts_anew_and_keeps_the_handle_and_specifics) {
  static int starts;
  for (stShareStack_t* shared :
       {static_cast<stShareStack_t*>(nullptr), co_alloc_sharestack(1, 0)}) {
    static stCoRoutine_t* co;
    starts = 0;
    co = start_plain(
        [] {
          EXPECT_EQ(notes->number++, starts++);
          if (starts > 1) EXPECT_EQ(co_self() == co, true);
          if (starts == 1) co_yield_ct();
          if (starts == 2) sleep(100);
        },
        shared);
    for (int i = 0; i < 3; ++i) co_reset(co), co_resume(co);
    EXPECT_EQ(starts, 4);
    EXPECT_EQ(co_has_ended(co), true);
  }
}

API_CASE(api_cond_may_be_freed_as_soon_as_its_waiters_are_woken) {
  mallopt(M_PERTURB, 0xa5);
  static stCoCond_t* const cond = co_cond_alloc();
  const auto wait = [] { EXPECT_EQ(co_cond_timedwait(cond, 0), 0); };
  start_plain(wait);
  stCoRoutine_t* const last = start_plain(wait);
  co_cond_broadcast(cond);
  EXPECT_EQ(co_cond_free(cond), 0);
  run_loop_until([&] { return co_has_ended(last); });
}

// What one thread has allocated, others use in turn. They leave nothing behind.
API_CASE(api_threads_come_and_go) {
  static stCoCond_t* const cond = co_cond_alloc();
  static stShareStack_t* const shared = co_alloc_sharestack(2, 64 * 1024);
  size_t in_use[2];
  for (size_t& bytes : in_use) {
    for (int round = 0; round < 30; ++round)
      std::thread([] {
        notes->number = 1;
        stCoRoutine_t* const co =
            start_plain([] { co_cond_timedwait(cond, 1), notes->number = 2; }, shared);
        run_loop_until([&] { return co_has_ended(co); });
        co_release(co);
      }).join();
    bytes = mallinfo2().uordblks;
  }
  EXPECT_BELOW(in_use[1], in_use[0] + 2048);
}

// As a profiler does.
API_CASE(api_signal_handler_asks_who_is_running) {
  signal(SIGALRM, [](int) { co_self() ? void(co_getspecific(0)) : _exit(3); });
  const itimerval often{{0, 100}, {0, 100}};
  MUST(setitimer(ITIMER_REAL, &often, nullptr));
  for (Stopwatch clock; clock.ms() < 200;) co_release(start_plain([] { notes->number = 1; }));
}
#endif
