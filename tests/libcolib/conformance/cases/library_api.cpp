// The coroutine API itself. There is no kernel oracle here: the expected values
// are what the declarations in co_routine.h evidently intend.
#ifndef THREADS_ONLY
#include <malloc.h>

#include "../harness/descriptors.h"

// Each coroutine resumes the next, and control unwinds through all of them.
API_CASE(api_resume_nests_200_deep) {
  int returned = 0;
  std::function<void(int)> descend = [&](int depth) {
    stCoRoutine_t* const self = co_self();
    if (depth < 200) start_coroutine([&, depth] { descend(depth + 1); });
    EXPECT_EQ(co_self() == self, true);
    ++returned;
  };
  start_coroutine([&] { descend(1); });
  EXPECT_EQ(returned, 200);
}

// A signal wakes the longest waiter, later and from the loop; with no waiter it is lost.
API_CASE(api_cond_signal_order_and_timeout) {
  stCoCond_t* const cond = co_cond_alloc();
  std::string woken;
  co_cond_signal(cond);
  for (char name : {'a', 'b'})
    start_coroutine([&, name] { co_cond_timedwait(cond, -1), woken += name; });
  co_cond_signal(cond);
  EXPECT_EQ(woken, "");
  run_loop_until([&] { return !woken.empty(); });
  Stopwatch clock;
  start_coroutine([&] { co_cond_timedwait(cond, 100), woken += 't'; });
  run_loop_until([&] { return woken.size() >= 2; });
  EXPECT_EQ(woken, "at");
  EXPECT_AT_LEAST(clock.ms(), 100 - kTickMs);
  co_cond_signal(cond);
  run_loop_until([&] { return woken.size() >= 3; });
  EXPECT_EQ(woken, "atb");
}

// Two coroutines that keep waking each other must leave room for timers.
API_CASE(api_cond_ping_pong_does_not_starve_sleeper) {
  stCoCond_t* const cond = co_cond_alloc();
  bool slept = false;
  int players = 2;
  Stopwatch clock;
  start_coroutine([&] { nap(50), slept = true; });
  for (int player = 0; player < 2; ++player)
    start_coroutine([&] {
      for (int i = 0; i < 100'000'000 && clock.ms() < 1500 && !slept; ++i) {
        co_cond_signal(cond);
        co_cond_timedwait(cond, -1);
      }
      EXPECT_EQ(slept, true);
      co_cond_signal(cond);
      --players;
    });
  run_loop_until([&] { return players == 0; });
}

// Releasing a waiter withdraws both its descriptor and its timer.
API_CASE(api_release_while_in_co_poll) {
  mallopt(M_PERTURB, 0xa5);  // Makes any use of freed memory show.
  Pair p = socket_pair();
  bool released_ran = false, successor_ran = false;
  co_release(start_coroutine([&] {
    pollfd entry{p.near, POLLIN, 0};
    co_poll(co_get_epoll_ct(), &entry, 1, 50);
    released_ran = true;
  }));
  start_coroutine([&] { poll_one(p.near, POLLIN), successor_ran = true; });
  put(p.far, "x");
  run_loop_for(100);
  run_loop_until([&] { return successor_ran; });
  EXPECT_EQ(released_ran, false);
}

API_CASE(api_co_poll_with_zero_timeout) {
  Pair p = socket_pair();
  bool done = false;
  start_coroutine([&] {
    pollfd entry{p.near, POLLIN | POLLOUT, 0};
    EXPECT_EQ(co_poll(co_get_epoll_ct(), &entry, 1, 0), 1);
    EXPECT_EQ(entry.revents, POLLOUT);
    done = true;
  });
  run_loop_until([&] { return done; });
}

// Locals survive while other coroutines take turns on the same stack.
API_CASE(api_shared_stack_keeps_locals) {
  stCoRoutineAttr_t attr;
  attr.share_stack = co_alloc_sharestack(2, 128 * 1024);
  int finished = 0;
  for (int id = 0; id < 100; ++id)
    start_coroutine(
        [&, id] {
          volatile int locals[500];
          for (int i = 0; i < 500; ++i) locals[i] = id * 1000 + i;
          for (int round = 0; round < 3; ++round) nap(1 + id % 7);
          for (int i = 0; i < 500; ++i) EXPECT_EQ(locals[i], id * 1000 + i);
          ++finished;
        },
        &attr);
  run_loop_until([&] { return finished == 100; });
}

// Every coroutine starts with an empty slot; outside them the slot is the thread's.
API_CASE(api_specific_is_per_coroutine) {
  pthread_key_t key;
  EXPECT_EQ(pthread_key_create(&key, nullptr), 0);
  int values[3], finished = 0;
  EXPECT_EQ(co_setspecific(key, &values[0]), 0);
  for (int* own : {&values[1], &values[2]})
    start_coroutine([&, own] {
      EXPECT_EQ(co_getspecific(key) == nullptr, true);
      EXPECT_EQ(co_setspecific(key, own), 0);
      nap(5);
      EXPECT_EQ(co_getspecific(key) == own, true);
      ++finished;
    });
  run_loop_until([&] { return finished == 2; });
  EXPECT_EQ(co_getspecific(key) == &values[0], true);
  EXPECT_EQ(pthread_getspecific(key) == &values[0], true);
}

// The callback keeps being called while nothing happens, and only -1 ends the loop.
API_CASE(api_tick_callback_runs_while_idle) {
  int ticks = 0;
  auto tick = [](void* arg) {
    const int count = ++*static_cast<int*>(arg);
    return count == 20 ? -1 : count % 2;
  };
  co_eventloop(co_get_epoll_ct(), tick, &ticks);
  EXPECT_EQ(ticks, 20);
}
#endif
