// Child processes: waiting for them, and being one.
#include <sys/wait.h>

#include <csignal>

#include "../harness/descriptors.h"

// It exits with 7 when it can read a byte.
inline pid_t child_waiting_on(int fd) {
  const pid_t child = MUST(fork());
  if (child == 0) _exit(get(fd, 1) == "x" ? 7 : 1);
  return child;
}

CASE(child_is_awaited_in_each_way) {
  rusage usage;
  const std::function<pid_t(pid_t, int*)> ways[] = {
      [](pid_t, int* status) { return wait(status); },
      [](pid_t, int* status) { return waitpid(0, status, 0); },
      [](pid_t, int* status) { return waitpid(-getpgrp(), status, 0); },
      [&](pid_t, int* status) { return wait3(status, 0, &usage); },
      [&](pid_t child, int* status) { return wait4(child, status, 0, &usage); },
      [](pid_t child, int* status) {
        siginfo_t news;
        MUST(waitid(P_PID, child, nullptr, WEXITED | WNOWAIT));
        MUST(waitid(P_ALL, 0, &news, WEXITED));
        return *status = W_EXITCODE(news.si_status, 0), news.si_pid;
      },
  };
  for (const auto& await : ways) {
    const Pair p = pipe_pair();
    const pid_t child = child_waiting_on(p.near);
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, WNOHANG), 0);
    Task parent([&] { EXPECT_EQ(await(child, &status), child); });
    put(p.far, "x");
    parent.join();
    EXPECT_EQ(status, W_EXITCODE(7, 0));
  }
  EXPECT_ERRNO(wait(nullptr), ECHILD);
  EXPECT_ERRNO(waitpid(-1, nullptr, WNOWAIT), EINVAL);
}

CASE(child_stops_and_continues) {
  const pid_t child = child_waiting_on(pipe_pair().near);
  int status = 0;
  for (const auto& [option, signal] : {std::pair{WUNTRACED, SIGSTOP}, {WCONTINUED, SIGCONT}}) {
    Task parent([&, option = option] { EXPECT_EQ(waitpid(child, &status, option), child); });
    MUST(kill(child, signal));
  }
  EXPECT_EQ(WIFCONTINUED(status), true);
}

CASE(child_goes_to_one_of_two_waiters) {
  const Pair p = pipe_pair();
  const pid_t child = child_waiting_on(p.near);
  std::atomic<int> winners{0};
  const auto await = [&] { winners += waitpid(child, nullptr, 0) == child; };
  Task first(await), second(await);
  put(p.far, "x");
  first.join(), second.join();
  EXPECT_EQ(winners.load(), 1);
}

// Only the task that forks exists in the child, however long it waits there.
CASE(child_runs_no_other_task) {
  const Pair go = pipe_pair(), log = pipe_pair();
  Task other([&] { poll_one(go.near, POLLIN), put(log.far, "x"); });
  const pid_t child = MUST(fork());
  if (child == 0) put(go.far, "x"), nap(50), _exit(0);
  EXPECT_EQ(waitpid(child, nullptr, 0), child);
  other.join();
  EXPECT_EQ(get(log.near), "x");
}
