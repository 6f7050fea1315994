// Signals, their handlers, and the cancellation of threads.
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <csetjmp>
#include <csignal>

#include "../harness/descriptors.h"

// The old ways to install a handler. Their declarations are deprecated or gone.
extern "C" sighandler_t bsd_signal(int, sighandler_t), old_sigset(int, sighandler_t) asm("sigset");

inline void block(int signal) {
  sigset_t only;
  sigemptyset(&only), sigaddset(&only, signal);
  pthread_sigmask(SIG_BLOCK, &only, nullptr);
}

CASE(signal_handlers_read_back_as_they_were_set) {
  const sighandler_t first = [](int) { errno = 1; }, second = [](int) { errno = 2; };
  for (const auto install : {signal, sysv_signal, __sysv_signal}) {
    install(SIGUSR1, first);
    EXPECT_EQ(install(SIGUSR1, second) == first, true);
    EXPECT_EQ(install(SIGUSR1, SIG_IGN) == second, true);
    EXPECT_EQ(install(SIGUSR1, first) == SIG_IGN, true);
    EXPECT_EQ(install(SIGKILL, first) == SIG_ERR, true);
  }
  EXPECT_EQ(bsd_signal(SIGUSR1, second) == first, true);
  EXPECT_EQ(old_sigset(SIGUSR1, first) == second, true);

  static std::atomic<int> sender;
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  action.sa_sigaction = [](int, siginfo_t* details, void*) { sender = details->si_pid; };
  struct sigaction old;
  MUST(sigaction(SIGUSR1, &action, &old));
  EXPECT_EQ(old.sa_handler == first, true);
  MUST(sigaction(SIGUSR1, nullptr, &old));
  EXPECT_EQ(old.sa_sigaction == action.sa_sigaction, true);
  raise(SIGUSR1);
  EXPECT_EQ(sender.load(), getpid());
  EXPECT_EQ(signal(SIGUSR1, SIG_DFL) == SIG_DFL, true);
  EXPECT_ERRNO(sigaction(1000, &action, nullptr), EINVAL);
}

// A handler that let another task run would leave its signal blocked for that one.
CASE(signal_handler_keeps_its_thread_while_it_waits) {
  signal(SIGUSR1, [](int) { nap(30); });
  Task other([] {
    nap(5);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_EQ(sigismember(&blocked, SIGUSR1), 0);
  });
  raise(SIGUSR1);
  expect_read_waits(tcp_pair());
}

CASE(signal_handler_is_left_by_a_jump) {
  static sigjmp_buf back;
  const sighandler_t handlers[] = {[](int) { siglongjmp(back, 1); }, [](int) { longjmp(back, 1); },
                                   [](int) { _longjmp(back, 1); }};
  for (static size_t i; i < std::size(handlers); ++i) {
    signal(SIGUSR1, handlers[i]);
    if (sigsetjmp(back, true) == 0) raise(SIGUSR1);
    expect_read_waits(tcp_pair());
  }
}

// The handler meets the runtime at every point, and makes hooked calls there.
CASE(signal_storm_disturbs_no_transfer) {
  static const Pair log = socket_pair();
  struct sigaction action {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int) {
    const int saved = errno;
    char byte;
    if (write(log.far, "x", 1) != 1 || read(log.near, &byte, 1) != 1 || close(dup(log.near)))
      _exit(3);
    errno = saved;
  };
  MUST(sigaction(SIGALRM, &action, nullptr));
  const Pair p = tcp_pair();
  Task echo([&] {
    for (std::string data; (data = get(p.far)) != "";) put(p.far, data);
  });
  const itimerval often{{0, 200}, {0, 200}};
  MUST(setitimer(ITIMER_REAL, &often, nullptr));
  Stopwatch clock;
  while (clock.ms() < 300) {
    put(p.near, "ping");
    EXPECT_EQ(get(p.near), "ping");
  }
  MUST(close(p.near));
}

// Every thread blocks the signal, and only the wait lets it through.
CASE(signal_ends_a_wait_whose_mask_lets_it_through) {
  static std::atomic<int> deliveries;
  sigset_t none;
  sigemptyset(&none);
  epoll_event event;
  const int epoll = MUST(epoll_create1(0));
  const std::function<int()> waits[] = {
      [&] { return ppoll(nullptr, 0, nullptr, &none); },
      [&] { return pselect(0, nullptr, nullptr, nullptr, nullptr, &none); },
      [&] { return epoll_pwait(epoll, &event, 1, -1, &none); },
  };
  for (const int number : {SIGUSR1, SIGRTMIN + 1})
    for (const auto& wait_once : waits) {
      block(number);
      signal(number, [](int) { ++deliveries; });
      Task waiter([&] {
        EXPECT_ERRNO(wait_once(), EINTR);
        EXPECT_EQ(deliveries.exchange(0), 1);
      });
      MUST(kill(getpid(), number));
    }
}

// A thread that the runtime has started for a lookup must not take the signal.
CASE(signal_is_read_from_a_signalfd) {
  const pid_t child = MUST(fork());
  if (child == 0) nap(10), _exit(0);
  MUST(waitpid(child, nullptr, 0));
  block(SIGTERM);
  sigset_t only;
  sigemptyset(&only), sigaddset(&only, SIGTERM);
  const int fd = MUST(signalfd(-1, &only, 0));
  Task reader([&] { EXPECT_EQ(get(fd).size(), sizeof(signalfd_siginfo)); });
  MUST(kill(getpid(), SIGTERM));
}

CASE(signals_that_are_all_blocked_stay_so) {
  sigset_t all, before, after;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  pthread_sigmask(SIG_BLOCK, nullptr, &before);
  expect_read_waits(fifo_pair(), 5);
  pthread_sigmask(SIG_BLOCK, nullptr, &after);
  for (int number = 1; number <= SIGRTMAX; ++number)
    EXPECT_EQ(sigismember(&after, number), sigismember(&before, number));
}

// This thread has no loop, and its calls pass through, cancellation points and all.
CASE(thread_is_interrupted_and_cancelled_in_a_read) {
  static const Pair p = socket_pair();
  static std::atomic<bool> interrupted, unwound;
  struct sigaction action {};
  action.sa_handler = [](int) {};
  MUST(sigaction(SIGUSR1, &action, nullptr));
  std::thread reader([] {
    struct Guard {
      ~Guard() { unwound = true; }
    } guard;
    for (char byte; read(p.near, &byte, 1) == -1 && errno == EINTR;) interrupted = true;
  });
  while (!interrupted) pthread_kill(reader.native_handle(), SIGUSR1), nap(1);
  pthread_cancel(reader.native_handle());
  reader.join();
  EXPECT_EQ(unwound.load(), true);
}
