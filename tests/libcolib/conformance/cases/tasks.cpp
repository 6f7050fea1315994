// What each task owns, and its right to a turn.
#include "../harness/descriptors.h"

// One task's failure does not show up in the errno of another that was asleep.
CASE(task_keeps_its_own_errno) {
  Pair p = socket_pair();
  Task waiter([&] {
    errno = EDOM;
    poll_one(p.near, POLLIN);
    EXPECT_EQ(errno, EDOM);
  });
  put(p.far, "x");
  EXPECT_ERRNO(close(-1), EBADF);
}

// Two handlers are open at once and end in the order they began.
CASE(task_keeps_its_own_caught_exception) {
  auto wait_inside_handler = [](int id, int fd) {
    try {
      try {
        throw id;
      } catch (int) {
        poll_one(fd, POLLIN);
        throw;
      }
    } catch (int rethrown) {
      EXPECT_EQ(rethrown, id);
    }
  };
  Pair a = socket_pair(), b = socket_pair();
  Task first([&] { wait_inside_handler(1, a.near); });
  Task second([&] { wait_inside_handler(2, b.near); });
  put(a.far, "x");
  first.join();
  put(b.far, "x");
}

// The reads never have to wait, yet the sleeper must still get its turn.
CASE(task_with_ready_socket_does_not_starve_sleeper) {
  Pair p = unix_pair();
  Task sleeper([] { nap(50); });
  Stopwatch clock;
  for (int i = 0; i < 10'000'000 && clock.ms() < 1500 && !sleeper.done(); ++i) {
    put(p.far, "x");
    EXPECT_EQ(get(p.near), "x");
  }
  EXPECT_EQ(sleeper.done(), true);
}
