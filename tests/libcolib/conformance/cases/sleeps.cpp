// Sleeping and yielding.
#include <sched.h>

#include "../harness/descriptors.h"

CASE(sleep_in_seconds_lets_others_run) {
  Stopwatch clock;
  Task sleeper([] { EXPECT_EQ(sleep(1), 0); });
  EXPECT_EQ(sleeper.done(), false);
  sleeper.join();
  EXPECT_AT_LEAST(clock.ms(), 1000);
}

CASE(sleep_until_a_moment_of_each_clock) {
  std::list<Task> sleepers;
  for (clockid_t clock : {CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_BOOTTIME}) {
    sleepers.emplace_back([clock] {
      timespec end, now;
      clock_gettime(clock, &end);
      ++end.tv_sec;
      for (int twice = 0; twice < 2; ++twice)
        EXPECT_EQ(clock_nanosleep(clock, TIMER_ABSTIME, &end, nullptr), 0);
      clock_gettime(clock, &now);
      EXPECT_EQ(std::pair(now.tv_sec, now.tv_nsec) >= std::pair(end.tv_sec, end.tv_nsec), true);
    });
    EXPECT_EQ(sleepers.back().done(), false);
  }
}

CASE(sleep_refuses_bad_arguments) {
  const timespec too_fine{0, 1'000'000'000}, negative{-1, 0}, second{1, 0};
  EXPECT_ERRNO(nanosleep(&too_fine, nullptr), EINVAL);
  EXPECT_ERRNO(nanosleep(&negative, nullptr), EINVAL);
  EXPECT_ERRNO(nanosleep(nullptr, nullptr), EFAULT);
  EXPECT_EQ(clock_nanosleep(CLOCK_THREAD_CPUTIME_ID, 0, &second, nullptr), EINVAL);
  EXPECT_EQ(clock_nanosleep(CLOCK_MONOTONIC_RAW, 0, &second, nullptr), ENOTSUP);
}

CASE(sleep_of_no_time_and_yield_end_a_spin) {
  for (const auto spin : {+[] { return sched_yield(); }, +[] { return usleep(0); }}) {
    Task sleeper([] { nap(5); });
    while (!sleeper.done()) EXPECT_EQ(spin(), 0);
  }
}
