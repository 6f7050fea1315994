// The loop's turns, and the ways out of it.
#ifndef THREADS_ONLY
#include <sys/wait.h>

#include "../harness/descriptors.h"
#include "co_routine_inner.h"

// As in libco, so that a lock may be held around them. But an endless flood does make way.
API_CASE(api_burst_of_writes_that_fit_lets_nobody_run) {
  const Pair p = udp_pair();
  int sent = 0, sent_when_woken = -1;
  start_coroutine([&] { nap(1), sent_when_woken = sent; });
  stCoRoutine_t* const writer = start_coroutine([&] {
    while (sent_when_woken < 0) put(p.near, "x"), ++sent;
  });
  run_loop_until([&] { return co_has_ended(writer); });
  EXPECT_AT_LEAST(sent_when_woken, 999);
}

API_CASE(api_loop_is_left_by_an_exception_and_by_cancellation) {
  int ticks = 0;
  try {
    run_loop_until([&] { return ++ticks == 3 ? throw 7 : false; });
  } catch (int thrown) {
    ticks += thrown;
  }
  EXPECT_EQ(ticks, 10);
  run_loop_for(1);
  std::thread server([] { co_eventloop(co_get_epoll_ct(), nullptr, nullptr); });
  pthread_cancel(server.native_handle());
  server.join();
}

// The usual server forks first, and each child runs a loop. A daemon also closes all it inherits,
// and opens files of its own under those numbers.
API_CASE(api_child_of_a_fork_runs_coroutines) {
  const auto serve = [] {
    stCoRoutine_t* const co = start_coroutine([] { busy(tcp_pair()); });
    run_loop_until([&] { return co_has_ended(co); });
  };
  co_init_curr_thread_env();
  serve();
  for (const int new_files : {-1, 0, 1, 30}) {
    const pid_t child = MUST(fork());
    if (child == 0) {
      if (new_files >= 0) closefrom(3);
      std::vector<int> files;
      for (int i = 0; i < new_files; ++i) files.push_back(temp_file("mine"));
      serve();
      for (int file : files) EXPECT_EQ(get(file), "mine");
      _exit(0);
    }
    int status = -1;
    MUST(waitpid(child, &status, 0));
    EXPECT_EQ(status, 0);
    serve();
  }
}

// A byte comes in every turn, and another coroutine is always quicker.
API_CASE(api_timeout_passes_although_the_waiter_is_woken_in_every_turn) {
  const Pair p = socket_pair();
  start_coroutine([&] {
    for (;;) get(p.near);
  });
  stCoRoutine_t* const loser = start_coroutine([&] { poll_one(p.near, POLLIN, 20); });
  run_loop_until([&] { return put(p.far, "x"), co_has_ended(loser); });
}

// The program's handler runs before the library's, and must not reach into the parent's loop.
API_CASE(api_fork_handler_closes_a_socket_under_its_reader) {
  static const Pair p = tcp_pair();
  pthread_atfork(nullptr, nullptr, [] { close(p.near); });
  std::string result;
  bool is_reading = false;
  start_coroutine([&] { busy(p), is_reading = true, result = get(p.near); });
  run_loop_until([&] { return is_reading; });
  const pid_t child = MUST(fork());
  if (child == 0) put(socket_pair().far, "not for the reader");
  int status = 0;
  if (child != 0) MUST(waitpid(child, &status, 0)), put(p.far, "x");
  run_loop_until([&] { return result != ""; });
  EXPECT_EQ(result, child ? "x" : error_text(EBADF));
  if (child == 0) _exit(0);
}
#endif
